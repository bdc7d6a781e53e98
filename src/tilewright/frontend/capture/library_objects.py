"""Readers of what libraries make. Their code never changes, but their objects hold state and user code."""

import contextvars
import ctypes
import functools
import gc
import io
import operator
import os
import queue
import sys
import weakref
from collections import abc
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from tilewright.frontend.capture.functions import FunctionReader
from tilewright.frontend.capture.libraries import is_library_class, is_user_function
from tilewright.frontend.capture.objects import LocalReader, Reader
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.diagnostics import compile_error

# Objects of these packages either never change or only take output.
_INERT_PACKAGES = ("dataclasses", "inspect", "logging", "pathlib", "tilewright", "typing", "unittest")
_INERT = (io.IOBase, np.finfo, np.iinfo)
_UNWATCHABLE = (
    abc.Iterator,
    abc.MappingView,
    memoryview,
    queue.SimpleQueue,
    ctypes._SimpleCData,
    ctypes.Array,
)
# How many references lie between a library's wrapper and the user's function, at most.
_WRAPPER_DEPTH = 5


class AnswerReader(Reader):
    """A cache, a weak reference or a context variable. Each call asks it again, and guards the answer."""

    def attribute(self, name: str) -> Any:
        return functools.partial(self._ask, name) if name == "get" else super().attribute(name)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(reader_of(value), LocalReader) for value in (*args, *kwargs.values())):
            return self.proxy.__wrapped__(*args, **kwargs)  # No cache has seen an object this new.
        return self._ask("__call__", *args, **kwargs)

    def _ask(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self.lifter.exported((args, kwargs), self.slot.name, is_stored=False)
        question = operator.methodcaller(method, *args, **kwargs)
        return self.lifter.lift(self.slot.through(question, f"{self.slot.name}()"))


class DispatchReader(Reader):
    """A function made by `functools.singledispatch`."""

    def attribute(self, name: str) -> Any:
        return self._dispatch if name == "dispatch" else super().attribute(name)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._dispatch(args[0].__class__)(*args, **kwargs)

    def _dispatch(self, cls: Any) -> Any:
        chosen = self.real.dispatch(getattr(cls, "original", None) or self.lifter.unwrap(cls))
        registry = self.proxy.registry
        return next(registry[kind] for kind in registry if self.real.registry[kind] is chosen)


class NamespaceReader(Reader):
    """A `SimpleNamespace`, whose methods read all of its attributes."""

    def run_builtin(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        if method.__objclass__ is not SimpleNamespace:
            return super().run_builtin(method, *args, **kwargs)
        operands = (
            SimpleNamespace(**vars(x)) if isinstance(x, SimpleNamespace) else x for x in (self.proxy, *args)
        )
        return method(*operands, **kwargs)


class RefusingReader(Reader):
    """An object whose state no guard can see. It may lie in a closure or a container, but can't be used."""

    def attribute(self, name: str) -> Any:
        return self._refuse if callable(getattr(self.real, name)) else self._refuse()

    def special(self, name: str) -> Any:
        return self._refuse

    def _refuse(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise compile_error(
            f"{self.slot.name} is a {type(self.real).__name__}, which compiled code can't watch for changes. "
            "Take what you need from it outside the function, and pass that in."
        )


def reader_class(value: object) -> type[Reader] | None:
    """For a library's function, or an instance of its class. None means that it can be used as it is."""
    if isinstance(value, FunctionType):
        if hasattr(value, "registry") and hasattr(value, "dispatch"):
            return DispatchReader
        return FunctionReader if value is os.getenv or _holds_user_code(value) else None
    if isinstance(value, functools._lru_cache_wrapper | weakref.ref | contextvars.ContextVar):
        return AnswerReader
    if isinstance(value, SimpleNamespace):
        return NamespaceReader
    if _is_inert(value):
        return None
    if hasattr(value, "__dict__") and _has_python_methods(type(value)):
        return Reader  # Those methods then read its state from the proxy.
    return RefusingReader if isinstance(value, _UNWATCHABLE) or _holds_user_code(value) else None


def _is_inert(value: object) -> bool:
    """Its module's own objects, such as sentinels and `np.r_`, count too."""
    name = str(type(value).__module__)
    members = vars(sys.modules[name]).values() if name in sys.modules else ()
    is_own = name != "builtins" and any(value is member for member in members)
    return is_own or isinstance(value, _INERT) or name.partition(".")[0] in _INERT_PACKAGES


def _has_python_methods(cls: type) -> bool:
    return any(type(member) is FunctionType for base in cls.__mro__ for member in vars(base).values())


def _holds_user_code(wrapper: object) -> bool:
    """Whether a function of the user's, or an object that has such methods, is among the wrapper's parts."""
    parts: list[Any] = [wrapper]
    for _ in range(_WRAPPER_DEPTH):
        parts = [inner for part in parts for inner in _parts(part)]
        if any(
            is_user_function(part) or (callable(part) and not is_library_class(type(part))) for part in parts
        ):
            return True
    return False


def _parts(value: object) -> abc.Sequence[object]:
    if isinstance(value, FunctionType):
        return value.__closure__ or ()
    is_wrapper = isinstance(value, CellType | tuple) or callable(value)
    if isinstance(value, type | ModuleType) or not is_wrapper:
        return ()
    return [*gc.get_referents(value), *getattr(value, "__dict__", {}).values()]
