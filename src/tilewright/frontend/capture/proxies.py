"""The stand-in for an object that isn't an array: it hands every operation to a reader."""

from __future__ import annotations

import collections.abc
import dis
import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from tilewright.frontend.operands import Outsider

if TYPE_CHECKING:
    from tilewright.frontend.capture.objects import Reader

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_PROTOCOLS = """call len iter next reversed contains getitem setitem delitem bool index int float round
    neg pos abs invert eq ne lt le gt ge hash repr str format dir enter exit instancecheck subclasscheck
    copy"""
_SPECIAL_METHODS = (
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in _PROTOCOLS.split()),
)
_VALUE_OF: dict[type, Callable[[Any], Any]] = {int: int.__int__, float: float.__float__, str: str.__str__}


class Proxy(Outsider):
    """It passes `isinstance` as the real object would, because it reports that object's `__class__`."""

    __slots__ = ()

    def _converter(self) -> Callable[..., Any] | None:
        reader = _reader(self)
        return reader.as_array if reader.is_array_like() else None

    def __getattribute__(self, name: str) -> Any:
        reader = _reader(self)
        if type(self).__dictoffset__:  # A frozen dataclass sets its attributes behind `__setattr__`'s back.
            pending = object.__getattribute__(self, "__dict__")
            for field in [name for name in pending if name != "__reader__"]:
                reader.change(object.__setattr__, field, pending.pop(field))
        if name != "__class__":
            return reader.attribute(name)
        return reader.lifter.class_of(self) if _makes_objects(sys._getframe(1)) else type(reader.real)

    def __setattr__(self, name: str, value: object) -> None:
        _reader(self).set_attribute(name, value)

    def __delattr__(self, name: str) -> None:
        _reader(self).change(delattr, name)


def _makes_objects(frame: FrameType) -> bool:
    """Whether it spells out `x.__class__` in lifted code or in `dataclasses.replace`, unlike `isinstance`."""
    is_lifted = type(frame.f_globals) is not dict
    is_replacing = frame.f_globals.get("__name__") == "dataclasses" and "replace" in frame.f_code.co_name
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return (is_lifted or is_replacing) and instruction in ("LOAD_ATTR", "LOAD_METHOD")


def _reader(proxy: object) -> Reader:
    reader: Reader = object.__getattribute__(proxy, "__reader__")
    return reader


def reader_of(value: object) -> Reader | None:
    return _reader(value) if issubclass(type(value), Proxy) else None


def class_member(cls: type, name: str) -> Any:
    """What `cls` or a base defines as `name`, without binding it; None if there is nothing."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda proxy, /, *args, **kwargs: _reader(proxy).special(name)(*args, **kwargs)


def _base_of(cls: type) -> Any:
    """The proxy of a number or a string is one too, so that code written in C can use its value."""
    return next((base for base in _VALUE_OF if issubclass(cls, base)), object)


@functools.lru_cache(maxsize=256)
def _proxy_class(cls: type) -> type[Proxy]:
    """Python looks for special methods on the class, so each real class gets a proxy class with its own."""
    members: dict[str, Any] = {name: _forwarder(name) for name in _SPECIAL_METHODS if class_member(cls, name)}
    members["__new__"] = lambda _, /, *args, **kwargs: cls(*args, **kwargs)  # For a library's `type(x)(...)`.
    if issubclass(cls, list):  # `[1] + proxy` has no other way to work.
        members["__radd__"] = lambda proxy, other: other + list(proxy)
    if fields := class_member(cls, "__dataclass_fields__"):
        members["__dataclass_fields__"] = fields
    is_frozen = getattr(class_member(cls, "__dataclass_params__"), "frozen", False)
    if (base := _base_of(cls)) is object:
        members["__slots__"] = ("__reader__", "__weakref__", *["__dict__"] * is_frozen)
    made = type(cls.__name__, (Proxy, base), members)
    for kind in (collections.abc.Sequence, collections.abc.Mapping):  # For `match` statements.
        if issubclass(cls, kind):
            kind.register(made)
    return made


def make_proxy(reader: Reader) -> Any:
    cls: type = type(reader.real)
    base = _base_of(cls)
    proxy = base.__new__(_proxy_class(cls), *([] if base is object else [_VALUE_OF[base](reader.real)]))
    object.__setattr__(proxy, "__reader__", reader)
    return proxy
