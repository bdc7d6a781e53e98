"""Takes a traced return value apart, and writes the steps that put a real one together."""

import dataclasses
import enum
import functools
import operator
from collections import OrderedDict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from tilewright import foreign
from tilewright.devices import DeviceView
from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.capture.lifting import Lifter
from tilewright.frontend.capture.objects import LocalReader, record
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Returned, is_traced

# Adds the steps that make one part of the return value.
_Recipe: TypeAlias = Callable[[], Slot]

_IMMUTABLE = (
    type(None),
    type(...),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    np.generic,
    np.dtype,
    type,
    enum.Enum,
)
_PYTHON_NUMBERS: dict[str, type] = {"bool": bool, "int": int, "float": float}
ONLY_ELEMENT, ONLY_ITEM = operator.itemgetter(()), operator.itemgetter(0)
COPY = operator.methodcaller("copy", "K")


class Results:
    """`computed` has the traced values within the return value, by identity, for the graph to produce."""

    def __init__(self, lifter: Lifter, value: object) -> None:
        self.computed: dict[int, Any] = {}
        self._lifter, self._ledger = lifter, lifter.ledger
        self._made: dict[int, Slot] = {}
        self._recipe = self._take_apart(value)

    def _take_apart(self, value: Any) -> _Recipe:
        ledger = self._ledger
        if origin := self._lifter.origin(value):
            return lambda: origin
        if is_traced(value):
            self.computed[id(value)] = value
            return lambda: self._made[id(value)]
        if isinstance(reader := reader_of(value), LocalReader):
            value = reader.real
        if isinstance(value, np.ndarray):  # Made without tracing. Each call still gets its own.
            frozen = value.copy("K")
            return lambda: self._as_callers_kind(ledger.call(COPY, ledger.held(frozen)))
        if isinstance(value, _IMMUTABLE):
            return lambda: ledger.held(value)
        items, assemble = _parts(value)
        recipes = [self._take_apart(item) for item in items]

        def recipe() -> Slot:
            whole = ledger.tuple_of([make() for make in recipes])
            return whole if assemble is tuple else ledger.call(assemble, whole)

        return recipe

    def put_together(self, returned: list[tuple[Returned, Slot]]) -> None:
        """`returned` says how each of `computed` is handed back, and which slot holds its array."""
        for value, (form, slot) in zip(self.computed.values(), returned, strict=True):
            if form.kind in _PYTHON_NUMBERS:
                slot = self._ledger.call(_PYTHON_NUMBERS[form.kind], slot)
            elif form.kind == "scalar" and self._converter is None:
                slot = self._ledger.call(ONLY_ELEMENT, slot)
            else:
                slot = self._as_callers_kind(slot)
            self._made[id(value)] = slot
        whole = self._recipe()
        if whole.index != len(self._ledger.slots) - 1:  # A launcher returns the last slot.
            self._ledger.call(ONLY_ITEM, self._ledger.tuple_of([whole]))

    @functools.cached_property
    def _converter(self) -> Callable[[Any], Any] | None:
        """Results take the kind of the first argument that is another library's array."""
        inputs = self._lifter.inputs
        if inputs.device != "cpu":
            on_device = (slot for view, slot in inputs.foreign.items() if isinstance(view.value, DeviceView))
            return foreign.converter_on(inputs.device, next(on_device).value)
        examples = [slot.value for slot in inputs.foreign.values() if slot.is_argument]
        return foreign.converter_like(examples[0]) if examples else None

    def _as_callers_kind(self, array: Slot) -> Slot:
        return (
            array if self._converter is None else self._ledger.call(foreign.Converter(self._converter), array)
        )


def _parts(value: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    """The items of a container, and what makes another like it from a tuple of such items."""
    cls = type(value)
    if cls in (tuple, list):
        return list(value), cls
    if cls in (dict, OrderedDict):
        return list(value.items()), cls
    if isinstance(value, tuple):
        return list(value), functools.partial(tuple.__new__, cls) if hasattr(cls, "_fields") else tuple
    if dataclasses.is_dataclass(value) or cls is SimpleNamespace:
        names = vars(value) if cls is SimpleNamespace else [field.name for field in dataclasses.fields(value)]
        return [(name, getattr(value, name)) for name in names], functools.partial(record, cls)
    raise compile_error(
        f"the function returns a {cls.__name__}. Return arrays and constants, "
        "alone or in tuples, lists, dicts, named tuples and dataclasses."
    )
