"""Questions about symbolic integers. What can't be proved is answered from the call being traced."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import current_scope


@dataclass(eq=False)
class Example:
    """The sizes of the call being traced. The program serves each call in which no guard is negative."""

    values: dict[Var, int] = field(default_factory=dict)
    guards: list[Int] = field(default_factory=list)
    # Sizes that the guards make equal to a formula of other sizes.
    replacements: dict[Var, Int] = field(default_factory=dict)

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


def canonical(value: Int) -> Int:
    """The value in a form that it shares with those that the guards plainly make equal to it."""
    return value if isinstance(value, int) else sym.substitute(value, _current().replacements)


def proved(condition: Int) -> bool:
    """Whether `condition >= 0` in every call that passes the guards so far."""
    if isinstance(condition, int):
        return condition >= 0
    if _current().guards and (sides := sym.sides_of(condition, 1)) and all(map(_follows, sides)):
        return True
    return _follows(condition)


def _follows(condition: Int) -> bool:
    related = (guard for guard in _current().guards if not sym.free(guard).isdisjoint(sym.free(condition)))
    return (
        sym.at_most(0, condition)
        or sym.at_most(0, canonical(condition))
        or any(sym.at_most(guard, condition) for guard in related)
    )


def _guard(condition: Int) -> None:
    if not proved(condition):
        _current().guards.append(condition)


def _guard_zero(gap: Int) -> None:
    _guard(gap)
    _guard(-gap)
    gap, replacements = canonical(gap), _current().replacements
    gap //= math.gcd(*sym.terms(gap).values()) or 1
    for variable in sorted(sym.free(gap), key=lambda variable: variable.order, reverse=True):
        if (slope := sym.coefficient(gap, variable)) in (1, -1):
            solved = {variable: variable - gap * slope}
            replacements.update(
                {v: sym.substitute(value, solved) for v, value in replacements.items()} | solved
            )
            return


def decide(condition: Int) -> bool | None:
    """Whether `condition >= 0`: proved, or guarded from the example. None if only the run can tell."""
    if (value := example(condition)) is not None:
        _guard(condition if value >= 0 else -1 - condition)
        return value >= 0
    return True if proved(condition) else False if proved(-1 - condition) else None


def decide_equal(left: Int, right: Int) -> bool | None:
    if (value := example(gap := left - right)) is None:
        if proved(gap) and proved(-gap):
            return True
        return False if proved(gap - 1) or proved(-gap - 1) else None
    if value == 0:
        _guard_zero(gap)
    elif not proved(gap - 1) and not proved(-gap - 1):
        _guard(gap - 1 if proved(gap) else -gap - 1 if proved(-gap) else sym.maximum(gap, -gap) - 1)
    return value == 0


def pin(value: Int) -> int | None:
    """The example's value, to which the program is then tied."""
    if (known := example(value)) is not None:
        _guard_zero(value - known)
    return known


def presume(condition: Int) -> bool:
    """Whether `condition >= 0` can be relied on. Unlike `decide`, this guards nothing when it can't."""
    if (value := example(condition)) is None:
        return proved(condition)
    return value >= 0 and bool(decide(condition))


def presume_equal(left: Int, right: Int) -> bool:
    """Whether two integers can be relied on to be equal. Nothing is guarded when they can't."""
    gap = left - right
    if (value := example(gap)) is not None:
        return value == 0 and bool(decide_equal(left, right))
    # Slices of two arrays are as long as each other if the arrays are.
    first_with: dict[int | None, Var] = {}
    sizes = [size for size in _current().values if size in sym.free(gap)]
    twins = {size: first_with.setdefault(example(size), size) for size in sizes}
    if sym.substitute(gap, twins) == 0:
        return all(decide_equal(size, twin) for size, twin in twins.items())
    return bool(decide_equal(left, right))


def presume_within(stop: Int, size: Int) -> bool:
    """Whether `stop <= size` can be relied on, if need be by guarding that `size` covers a loop's range."""
    if presume(size - stop):
        return True
    if example(stop) is not None or (room := example(size)) is None:
        return False
    twins: list[Int] = [other for other, value in _current().values.items() if value == room]
    limits = [*twins, sym.most(stop)] if sym.bounds(stop)[1] <= room else twins
    return any(proved(limit - stop) and presume(size - limit) for limit in limits)


def shown(shape: Iterable[Int]) -> str:
    """A shape for an error message. Outside loops and branches, errors in sizes are raised while tracing."""
    sizes = [example(size) if isinstance(size, int) or current_scope() is None else None for size in shape]
    return str(tuple(sizes)).replace("None", "?")
