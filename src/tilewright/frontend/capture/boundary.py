"""What control flow needs to know about stand-ins: which object each is, and whether it has state."""

from __future__ import annotations

from collections import abc, deque
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.frontend.capture.libraries import is_library_class, is_library_namespace
from tilewright.frontend.capture.objects import LocalReader
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.flow import CONSUMABLE, negation, truth
from tilewright.frontend.stand_ins import Wrapper
from tilewright.frontend.traced import TracedNumber
from tilewright.frontend.tracer import Tracer
from tilewright.steps import Op

if TYPE_CHECKING:
    from tilewright.frontend.capture.lifting import Lifter

_CONTAINERS = (tuple, list, dict, abc.Set, deque, bytearray, slice, np.ndarray, SimpleNamespace)
_CALLABLES = (CellType, MethodType, BuiltinMethodType, partial)


class Boundary:
    def __init__(self, lifter: Lifter) -> None:
        self._lifter = lifter

    def inspectable(self, value: Any) -> Any:
        if reader := reader_of(value):
            return reader.real if isinstance(reader, LocalReader) else None
        if type(value) is FunctionType:
            return None if is_library_namespace(value.__globals__) else value
        is_own = type(value).__module__.startswith("tilewright.frontend.flow") or not is_library_class(
            type(value)
        )
        return value if is_own or issubclass(type(value), (*_CONTAINERS, *_CALLABLES, *CONSUMABLE)) else None

    def watched(self, question: abc.Callable[[Any], Any], value: object, name: str) -> Any:
        return self._lifter.ledger.held(self._lifter.unwrap(value)).through(question, name).require_value()

    def assigned_globals(self) -> list[Any]:
        return self._lifter.functions.assigned_globals()

    def identical(self, left: Any, right: Any) -> Any:
        if any(issubclass(type(side), TracedNumber) for side in (left, right)):
            return _same_number(left, right)
        if issubclass(type(left), Tracer) and issubclass(type(right), Tracer):
            return self._same_array(left, right)
        if reader_of(left) and reader_of(right):  # Each object has one proxy, and that is guarded.
            return False
        return self._real(left) is self._real(right)

    def _real(self, value: Any) -> Any:
        if reader_of(value):
            return self._lifter.unwrap(value)
        if issubclass(type(value), Wrapper):
            return value.original
        origin = self._lifter.origin(value)
        return origin.require_identity() if origin and not issubclass(type(value), Tracer) else value

    def _same_array(self, left: Tracer, right: Tracer) -> bool:
        if right.storage in left.storage.aliases or (left.storage is right.storage and left.storage.aliases):
            raise compile_error(
                "whether these are one array depends on a run-time value. Keep a flag beside them instead"
            )
        first, second = self._lifter.origin(left), self._lifter.origin(right)
        if first is None or second is None:
            return False
        first.require(Op.IS_SLOT if first.value is second.value else Op.IS_NONE_OF, numbers=[second.index])
        return first.value is second.value


def _same_number(left: Any, right: Any) -> Any:
    """Only True and False are sure to be one object wherever they are equal."""
    if left.__class__ is not right.__class__:
        return False
    if left.__class__ is not bool:
        raise compile_error("`is` can't compare numbers that arrive when the program runs. Use ==")
    return negation(truth(left ^ right))
