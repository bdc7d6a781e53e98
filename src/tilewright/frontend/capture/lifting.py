"""Decides what the user's function gets in place of each object that it reads, and guards that object."""

import enum
import functools
import numbers
import operator
import threading
from collections import abc
from types import (
    BuiltinMethodType,
    EllipsisType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NoneType,
)
from typing import Any

import numpy as np

from tilewright import foreign
from tilewright.frontend import flow
from tilewright.frontend.capture import containers, functions, library_objects, objects
from tilewright.frontend.capture.history import Observer
from tilewright.frontend.capture.inputs import Inputs, require_bits
from tilewright.frontend.capture.ledger import MISSING, Ledger, Slot
from tilewright.frontend.capture.libraries import (
    has_user_methods,
    is_library_class,
    is_library_namespace,
    is_user_function,
)
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.capture.readings import Readings, takes_readings
from tilewright.frontend.diagnostics import compile_error, count_operation
from tilewright.frontend.recording import is_traced, substitute
from tilewright.frontend.trace import is_known_while_compiling
from tilewright.frontend.traced import TracedNumber
from tilewright.steps import Op

_COMPARED_BY_VALUE = (
    NoneType,
    EllipsisType,
    numbers.Number,
    str,
    bytes,
    range,
    frozenset,
    np.dtype,
    np.generic,
)
_PLAIN_RECORDS = (threading.local, property)
_BOUND_IN_C = (BuiltinMethodType, MethodWrapperType)
_READERS: tuple[tuple[type, type[objects.Reader]], ...] = (
    (MethodType, functions.MethodReader),
    (functools.partial, functions.PartialReader),
    (tuple, containers.SequenceReader),
    (abc.MutableSequence, containers.SequenceReader),
    (abc.Mapping, containers.MappingReader),
    (abc.MutableSet, containers.SetReader),
)


class Lifter:
    """The state of one trace's view of the world."""

    def __init__(self, ledger: Ledger, inputs: Inputs, observer: Observer, readings: Readings) -> None:
        self.ledger, self.inputs, self._observer, self._readings = ledger, inputs, observer, readings
        self.functions = functions.Functions(self)
        self._readers: dict[int, objects.Reader] = {}  # By the identity of the real object.
        self._origins: dict[int, Slot] = {}  # By the identity of the stand-in.
        self._instances: dict[type, list[int]] = {}

    def lift(self, slot: Slot) -> Any:
        if slot.lifted is MISSING:
            count_operation()
            slot.lifted = self._stand_in(slot)
            if slot.lifted is not slot.value:
                self._origins.setdefault(id(slot.lifted), slot)
        if slot.lifted is slot.value:
            self._readings.meet(slot.value)
            if isinstance(slot.value, abc.Iterator):
                flow.side_effect(f"advancing {slot.name}")
        return slot.lifted

    def _stand_in(self, slot: Slot) -> Any:
        value = slot.value
        if reader_of(value) or is_traced(value):
            raise compile_error(
                f"{slot.name} holds a traced value left over from another trace. Return it instead."
            )
        if isinstance(value, np.ndarray):
            return self.inputs.array(slot)
        if type(value) is float or isinstance(value, np.number | np.bool_) or _is_other_scalar(value):
            return self._number(slot)
        if type(value) is int:
            return self.inputs.sizes.integer(slot)
        if isinstance(value, enum.Enum):
            slot.require_identity()
            return self._proxy(slot, objects.Reader) if _is_read_through(type(value)) else value
        if isinstance(value, _COMPARED_BY_VALUE):
            slot.require_value()
            return self._proxy(slot, objects.Reader) if _has_more_than_a_value(value) else value
        if isinstance(value, tuple) and not has_user_methods(type(value)):
            slot.require_type()
            length = slot.through(len).require_value()
            return rebuild_tuple(type(value), [self.lift(slot.item(k)) for k in range(length)])
        if isinstance(value, slice):
            slot.require_type()
            return slice(*(self.lift(slot.attribute(part)) for part in ("start", "stop", "step")))
        if foreign.is_foreign(value):
            return self.inputs.foreign_array(slot)
        if takes_readings(value) and not _reader_class(value):
            return self._readings.noting(substitute(slot.require_identity()))
        if (replacement := substitute(value)) is not value:
            slot.require_identity()
            return replacement
        if isinstance(value, _BOUND_IN_C) and not isinstance(value.__self__, ModuleType | NoneType):
            slot.require_type()  # Such as `calls.append`, which each look-up makes afresh.
            name = slot.attribute("__name__").require_value()
            return getattr(self.lift(slot.attribute("__self__", slot.name)), name)
        if kind := _reader_class(value):
            return self._proxy(slot, kind)
        return slot.require_identity()

    def _number(self, slot: Slot) -> Any:
        """A float from outside the arguments is a constant, which the compiler can fold, until it changes."""
        is_float = isinstance(slot.value, float | np.floating)
        if slot.is_argument or (
            is_float and self._observer.observe(slot.name, float(slot.value).hex()).varies
        ):
            return self.inputs.number(slot)
        return require_bits(slot)

    def _proxy(self, slot: Slot, kind: type[objects.Reader]) -> Any:
        if kind in (objects.ClassReader, objects.ModuleReader, objects.LibraryReader):
            slot.require_identity()
        elif known := self._readers.get(id(slot.value)):
            slot.require(Op.IS_SLOT, numbers=[known.slot.index])
        else:
            slot.require_type()
            if kind is objects.Reader:  # Another instance of its class will do, if `is` can't tell.
                others = self._instances.setdefault(type(slot.value), [])
                if others:
                    slot.require(Op.IS_NONE_OF, numbers=others)
                others.append(slot.index)
        if id(slot.value) not in self._readers:
            self._readers[id(slot.value)] = kind(self, slot)
        return self._readers[id(slot.value)].proxy

    def from_library(self, value: object) -> Any:
        """The stand-in for a library's own object, which needs no guard."""
        if not (callable(value) or isinstance(value, ModuleType)):
            return substitute(value)
        return self.lift(self.ledger.held(value, getattr(value, "__name__", "")))

    def key(self, value: object) -> Any:
        """The stand-in for a key of a dict or a set, which is guarded already."""
        return self.lift(self.ledger.held(value, str(value))) if isinstance(value, enum.Enum) else value

    def class_of(self, value: object) -> Any:
        """`type(value)`, such that `type(layer) is Dense` and `type(x) is np.ndarray` hold."""
        cls = value.__class__
        is_from_outside = reader_of(value) or isinstance(value, tuple) or is_library_class(cls)
        return self.lift(self.ledger.held(cls, cls.__name__)) if is_from_outside else cls

    # From stand-ins back to real objects.

    def origin(self, value: object) -> Slot | None:
        """The slot that `value` was lifted from."""
        return self._origins.get(id(value))

    def stands_for(self, value: object, real: object) -> bool:
        slot = self.origin(value)
        return value is real or (slot is not None and slot.value is real)

    def unwrap(self, value: object) -> Any:
        """The real object behind a proxy. Whatever gets it may depend on which object it is."""
        reader = reader_of(value)
        if reader is None or isinstance(reader, objects.LocalReader):
            return reader.real if reader else value
        return reader.slot.require_identity()

    def exported(self, value: Any, place: str, is_stored: bool = True) -> Any:
        """`value` without stand-ins, to be stored in or looked up in `place`, which is outside the trace."""
        if is_stored:
            flow.side_effect(f"changing {place}")
        self.ledger.has_side_effects |= is_stored
        if reader := reader_of(value):
            if is_stored and isinstance(reader, objects.LocalReader):
                _pin_numbers(getattr(reader.real, "__dict__", {}))
            return self.unwrap(value)
        if (slot := self.origin(value)) and not is_traced(value) and not isinstance(value, tuple):
            return slot.value
        if is_traced(value):
            if value.__class__ in (bool, int, float):
                return value.__class__(value)
            raise compile_error(
                f"a traced array can't be {'stored in' if is_stored else 'a key of'} {place}: Python's "
                "side effects happen only while tracing. Return it, or write in place with a[...] = value."
            )
        export = functools.partial(self.exported, place=place, is_stored=is_stored)
        if type(value) in (list, dict):
            parts = _parts(value)
            exported = list(map(export, parts))
            if all(map(operator.is_, exported, parts)):
                return value
            if is_stored:
                self.functions.session.last_checks.append(functools.partial(_check_copy, value, parts, place))
            return exported if type(value) is list else dict(zip(exported[::2], exported[1::2], strict=True))
        return rebuild_tuple(type(value), map(export, value)) if isinstance(value, tuple) else value


def _pin_numbers(attributes: dict[str, Any]) -> None:
    """An object that outlives the trace keeps the values that its numbers have in this call."""
    for name, value in attributes.items():
        if issubclass(type(value), TracedNumber) and is_known_while_compiling(value.node):
            attributes[name] = value.known()


def _parts(container: Any) -> list[Any]:
    return [part for item in container.items() for part in item] if type(container) is dict else [*container]


def _check_copy(container: Any, parts: list[Any], place: str) -> None:
    """A container of stand-ins is stored as a copy, which later changes to it don't reach."""
    if list(map(id, _parts(container))) != list(map(id, parts)):
        raise compile_error(
            f"a {type(container).__name__} is changed after it is stored in {place}. Store it last."
        )


def rebuild_tuple(cls: type, items: abc.Iterable[Any]) -> Any:
    """Named tuples keep their class. Those written in C, such as `torch.Size`, become plain."""
    return tuple.__new__(cls, items) if hasattr(cls, "_fields") else tuple(items)


def _is_other_scalar(value: object) -> bool:
    """bfloat16 isn't among NumPy's own numbers."""
    return isinstance(value, np.generic) and type(value).__module__.startswith("ml_dtypes")


def _has_more_than_a_value(value: object) -> bool:
    """A user's subclass of int, float or str may add code and attributes."""
    cls = type(value)
    return not is_library_class(cls) and (has_user_methods(cls) or bool(getattr(value, "__dict__", None)))


def _is_read_through(cls: type[enum.Enum]) -> bool:
    """Members of other enums have neither code nor state, and so can stay as they are."""
    is_fixed = (isinstance(member.value, (*_COMPARED_BY_VALUE, tuple)) for member in cls)
    return has_user_methods(cls) or not all(is_fixed)


def _reader_class(value: object) -> type[objects.Reader] | None:
    """None for an object that is used as it is."""
    if isinstance(value, ModuleType):
        return objects.LibraryReader if is_library_namespace(vars(value)) else objects.ModuleReader
    if isinstance(value, FunctionType):
        if isinstance(value.__globals__, functions.Namespace):  # It is lifted already.
            return None
        special = library_objects.reader_class(value) if is_library_namespace(value.__globals__) else None
        return special or (functions.FunctionReader if is_user_function(value) else None)
    if isinstance(value, type):
        if issubclass(value, enum.Enum):
            return objects.ClassReader if _is_read_through(value) else None
        is_plain = not (is_library_class(value) or issubclass(value, BaseException))
        return objects.ClassReader if is_plain or value in (type, super) else None
    if reader := next((reader for kind, reader in _READERS if isinstance(value, kind)), None):
        return reader
    if isinstance(value, BaseException):
        return None
    is_plain = isinstance(value, _PLAIN_RECORDS) or not is_library_class(type(value))
    return objects.Reader if is_plain else library_objects.reader_class(value)
