"""What inlining and fusion decide, for a report. Nothing is kept unless one is being made."""

import contextvars
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilewright.ir.tensor import Node
from tilewright.passes.groups import Group


class Stored(NamedTuple):
    """A value gets memory. Inlined, each element would be computed `times` over, for `cost` instructions."""

    node: Node
    reason: str
    times: float
    cost: float


class Merge(NamedTuple):
    """Where the cost model was asked, `cycles` has its times for one kernel, and for the `parts` apart."""

    parts: tuple[Group, ...]
    is_made: bool
    reason: str
    cycles: tuple[float, float] | None = None


def priced(is_made: bool, together: float, apart: float, has_axes: bool) -> str:
    """The reason for a merge that the cost model decided."""
    if is_made:
        return (
            "one kernel is faster"
            if together < apart
            else "one kernel is about as fast, and needs less memory"
        )
    if not has_axes:
        return "they share no axis to cut along, so one core would do it all"
    if not math.isfinite(together):
        return "a core can't run them as one"
    return "one kernel would be slower" if together > apart else "one kernel would gain too little"


_notes: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("decisions", default=None)


def note(kind: type, *fields: Any) -> None:
    if (notes := _notes.get()) is not None:
        notes.append(kind(*fields))


@contextmanager
def listening() -> Iterator[list[Any]]:
    """Gives a list, to which each decision within the block is added."""
    token = _notes.set(notes := list[Any]())
    try:
        yield notes
    finally:
        _notes.reset(token)
