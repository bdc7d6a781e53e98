"""What the tools take in place of a function, and how they name the parts of what it returns."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import MethodType, SimpleNamespace
from typing import Any, Protocol, runtime_checkable

from tilewright.jitted import Jitted, jit
from tilewright.options import Options
from tilewright.program import Program

JIT_OPTIONS = tuple(option.name for option in dataclasses.fields(Options))


@runtime_checkable
class Model(Protocol):
    """A prepared ONNX model. Its jitted function runs only on tracers."""

    def as_call(self, inputs: Any) -> tuple[Jitted, tuple[Any, ...], dict[str, Any]]: ...


def as_call(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], **options: Any
) -> tuple[Jitted | Program, tuple[Any, ...], dict[str, Any]]:
    """The same call, of a jitted function or a program. `fn` may be a method or a prepared ONNX model.

    Keywords that `tw.jit` takes and `fn` can't, such as `target`, join the `options`.
    """
    kwargs = dict(kwargs)
    options |= {
        name: kwargs.pop(name) for name in JIT_OPTIONS if name in kwargs and not _takes(fn, args, name)
    }
    if isinstance(fn, Program):
        if options:
            raise TypeError(f"a compiled program's options are fixed, so it can't take {', '.join(options)}")
        return fn, args, kwargs
    if isinstance(fn, MethodType) and isinstance(fn.__func__, Jitted):
        args, fn = (fn.__self__, *args), fn.__func__
    elif isinstance(fn, Model):
        fn, args, kwargs = fn.as_call(*args, **kwargs)
    jitted = fn if isinstance(fn, Jitted) else jit(fn)
    return jitted.with_options(**options) if options else jitted, args, kwargs


def _takes(fn: Callable[..., Any], args: tuple[Any, ...], keyword: str) -> bool:
    try:
        inspect.signature(fn).bind_partial(*args, **{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


def fields_of(value: Any) -> Mapping[Any, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return value._asdict() if hasattr(value, "_asdict") else value if isinstance(value, Mapping) else {}


def leaves_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A sequence's items are numbered, and None has none."""
    if fields := fields_of(value):
        for key, item in fields.items():
            yield from leaves_of(f"{name}.{key}" if name else str(key), item)
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from leaves_of(f"{name}[{place}]", item)
    elif value is not None:
        yield name, value
