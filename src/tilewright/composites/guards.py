"""Questions about symbolic integers. What can't be proved is answered from the call being traced."""

from __future__ import annotations

import contextvars
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Var


@dataclass(eq=False)
class Example:
    """The sizes of the call being traced. The program serves each call in which no guard is negative."""

    values: dict[Var, int] = field(default_factory=dict)
    guards: list[Int] = field(default_factory=list)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _example.set(self)
        try:
            yield
        finally:
            _example.reset(token)


_example: contextvars.ContextVar[Example | None] = contextvars.ContextVar("example", default=None)


def _current() -> Example:
    return _example.get() or Example()


def without_example(values: Iterable[Int]) -> set[Var]:
    """The loop counters and the values read from tensors among the variables of `values`."""
    return {variable for value in values for variable in sym.free(value)} - _current().values.keys()


def example(value: Int) -> int | None:
    """The value in the call being traced, if sizes alone give it. Nothing is guarded."""
    if isinstance(value, int):
        return value
    return None if without_example([value]) else sym.static(sym.substitute(value, _current().values))


def proved(condition: Int) -> bool:
    """Whether `condition >= 0` in every call that passes the guards so far."""
    if isinstance(condition, int):
        return condition >= 0
    related = (guard for guard in _current().guards if not sym.free(guard).isdisjoint(condition.free))
    return sym.at_most(0, condition) or any(sym.at_most(guard, condition) for guard in related)


def _guard(condition: Int) -> None:
    if not proved(condition):
        _current().guards.append(condition)


def decide(condition: Int) -> bool | None:
    """Whether `condition >= 0`: proved, or guarded from the example. None if only the run can tell."""
    if (value := example(condition)) is not None:
        _guard(condition if value >= 0 else -1 - condition)
        return value >= 0
    return True if proved(condition) else False if proved(-1 - condition) else None


def decide_equal(left: Int, right: Int) -> bool | None:
    gap = left - right
    if proved(gap - 1) or proved(-gap - 1):
        return False
    if (value := example(gap)) is None:
        return True if proved(gap) and proved(-gap) else None
    if value == 0:
        _guard(gap)
        _guard(-gap)
    else:
        _guard(gap - 1 if proved(gap) else -gap - 1 if proved(-gap) else sym.maximum(gap, -gap) - 1)
    return value == 0


def pin(value: Int) -> int | None:
    """The example's value, to which the program is then tied."""
    if (known := example(value)) is not None:
        decide_equal(value, known)
    return known
