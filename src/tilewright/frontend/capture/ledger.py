"""Writes down, as steps, how each object that a trace reads was reached and what was assumed of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from tilewright.frontend.capture.effects import WHOLE, Access, Effects, access
from tilewright.ir.symbolic import Int
from tilewright.steps import Op, Step

MISSING: Any = object()


class Conversion(functools.partial[Any]):
    """Marks a step that makes an array of another kind of object."""


@dataclass(eq=False)
class Slot:
    """An object that the traced call found, and that later calls fetch in the same way.

    One that `is_held` is the same for all calls, so it costs no step unless another step needs it.
    """

    ledger: Ledger
    value: Any
    name: str
    is_argument: bool = False  # Whether it is reached through the call's arguments.
    is_held: bool = False
    lifted: Any = MISSING  # What the user's function got in its place.
    _index: int | None = None
    _children: dict[tuple[Op, object], Slot] = field(default_factory=dict)
    _checks: set[object] = field(default_factory=set)

    @property
    def index(self) -> int:
        if self._index is None:
            self._index = self.ledger.fill(Step(Op.HELD, held=self.value), self.value).index
        return self._index

    def item(self, key: object, name: str | None = None) -> Slot:
        return self._child(Op.ITEM, key, name or f"{self.name}[{key!r}]")

    def attribute(self, attribute: str, name: str | None = None) -> Slot:
        return self._child(Op.ATTRIBUTE, attribute, name or f"{self.name}.{attribute}")

    def through(self, function: Callable[[Any], Any], name: str | None = None) -> Slot:
        """The slot of `function(value)`."""
        return self._child(Op.CALL, function, name or f"{function.__name__}({self.name})")

    def _child(self, op: Op, key: object, name: str) -> Slot:
        step = Step(op, self.index, key, subject=name)
        value = _perform(step, self.value)
        self.ledger.effects.reads.append(_access(step, self.value))
        known = self._children.get((op, key))
        if known is None or not _is_unchanged(known.value, value):
            known = self._children[op, key] = self.ledger.fill(step, value, self.is_argument)
        return known

    def require(self, op: Op, held: object = None, numbers: Iterable[Int] = ()) -> None:
        step = Step(op, self.index, held, tuple(numbers), self.name)
        if op in _IS_PRESENT:
            self.ledger.effects.reads.append(_access(step, self.value))
        if (key := (op, id(held), step.numbers)) not in self._checks:
            self._checks.add(key)
            self.ledger.steps.append(step)

    def require_type(self) -> None:
        if not self.is_held:
            self.require(Op.HAS_TYPE, type(self.value))

    def require_identity(self) -> Any:
        if not self.is_held:
            self.require(Op.IS, self.value)
        return self.value

    def require_value(self) -> Any:
        self.require(Op.EQUALS, self.value)
        return self.value


class Ledger:
    """The steps so far. `has_side_effects` says that the trace changed an object outside itself."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.slots: list[Slot] = []
        self.has_side_effects = False
        self.effects = Effects()
        self._held: dict[int, Slot] = {}
        self._originals: dict[Slot, object] = {}

    def fill(self, step: Step, value: object = None, is_argument: bool = False) -> Slot:
        self.steps.append(step)
        self.slots.append(Slot(self, value, step.subject, is_argument, _index=len(self.slots)))
        return self.slots[-1]

    def held(self, value: object, name: str = "") -> Slot:
        """The slot of an object that every call shares."""
        return self._held.setdefault(id(value), Slot(self, value, name, is_held=True))

    @property
    def functions(self) -> list[FunctionType]:
        """Those that the trace has run, and perhaps others."""
        return [slot.value for slot in self.slots if type(slot.value) is FunctionType]

    def tuple_of(self, items: Iterable[Slot]) -> Slot:
        return self.fill(Step(Op.TUPLE, numbers=tuple(item.index for item in items)))

    def call(self, function: Callable[[Any], Any], argument: Slot) -> Slot:
        """A step that only real calls perform."""
        return self.fill(Step(Op.CALL, argument.index, function))

    def remember(self, slot: Slot) -> None:
        """Notes what an object holds before the trace first changes it."""
        if slot not in self._originals:
            self._originals[slot] = _contents(slot.value)

    def forgive_side_effects(self) -> str | None:
        """Stops guarding what the trace itself changed: a counter would otherwise recompile every call.

        If the function also used such a thing, this returns its name, and the steps serve only this call.
        """
        if not self.has_side_effects:
            return None
        outdated = []
        for position, step, replacement in list(self._outdated()):
            self.steps[position] = replacement
            self.slots[step.source].require_identity()
            outdated.append(_access(step, self.slots[step.source].value))
        # What ends as it began, like a stack of scopes, is no state: all it gave follows from how it began.
        restored = [
            slot for slot, was in self._originals.items() if _is_unchanged(was, _contents(slot.value))
        ]
        for slot in restored:
            if isinstance(slot.value, Collection):
                slot.through(dict if isinstance(slot.value, Mapping) else tuple).require_value()
        places = (*outdated, *(change for change in self.effects.changes if change.key is WHOLE))
        return self.effects.first_used(
            [p for p in places if all(p.owner is not s.value for s in restored)], self.functions
        )

    def _outdated(self) -> Iterator[tuple[int, Step, Step]]:
        """The steps that would now turn out otherwise, with their positions and with steps that wouldn't."""
        slots = iter(self.slots)
        for position, step in enumerate(self.steps):
            slot = next(slots) if step.op.fills else None
            if step.op in (Op.ITEM, Op.ATTRIBUTE, Op.CALL) and slot is not None:
                now, again = (_perform_quietly(step, self.slots[step.source].value) for _ in range(2))
                is_same = _have_same_bytes if isinstance(step.held, Conversion) else _is_unchanged
                if is_same(now, again) and not is_same(now, slot.value):
                    yield position, step, Step(Op.HELD, held=slot.value, subject=slot.name)
            elif step.op in _IS_PRESENT and _IS_PRESENT[step.op](self.slots[step.source].value, step.held):
                yield position, step, step._replace(op=Op.IS, held=self.slots[step.source].value)


_IS_PRESENT: dict[Op, Callable[[Any, Any], bool]] = {
    Op.LACKS_ITEM: lambda container, key: key in container,
    Op.LACKS_ATTRIBUTE: hasattr,
}


def _contents(value: object) -> tuple[object, ...]:
    items = value.items() if isinstance(value, Mapping) else value if isinstance(value, Collection) else ()
    state = object.__getstate__(value) if hasattr(value, "__slots__") else None
    slots = state[1] if isinstance(state, tuple) else {}
    return *items, *getattr(value, "__dict__", {}).items(), *slots.items()


def _access(step: Step, source: object) -> Access:
    return access(source, WHOLE if step.op is Op.CALL else step.held, step.subject)


def _perform(step: Step, source: Any) -> Any:
    key: Any = step.held
    if step.op is Op.CALL:
        return key(source)
    return source[key] if step.op is Op.ITEM else getattr(source, key)


def _perform_quietly(step: Step, source: Any) -> Any:
    try:
        return _perform(step, source)
    except Exception:
        return MISSING


def _have_same_bytes(before: Any, after: Any) -> bool:
    return before is after if MISSING is before or MISSING is after else before.tobytes() == after.tobytes()


def _is_unchanged(before: Any, after: Any) -> bool:
    """Identity, or equality for what a fetch makes afresh: methods, numbers, text and collections of keys."""
    if before is after or type(before) is not type(after):
        return before is after
    if type(before) is tuple:
        return len(before) == len(after) and all(map(_is_unchanged, before, after))
    return type(before) in (MethodType, BuiltinMethodType, int, float, str, frozenset) and bool(
        before == after
    )
