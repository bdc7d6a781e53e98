"""What inlining and fusion decide, for a report. Nothing is kept unless one is being made."""

import contextvars
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from tilewright.ir.tensor import Node
from tilewright.passes.stages.groups import Group


class Stored(NamedTuple):
    """A value gets memory. Inlined, each element would be computed `times` over, for `cost` instructions."""

    node: Node
    reason: str
    times: float
    cost: float


class Merge(NamedTuple):
    """The `parts` become one `whole`, unless that is None.

    Where the cost model was asked, `cycles` has its times for one kernel, and for the parts apart.
    """

    parts: tuple[Group, ...]
    whole: Group | None
    reason: str
    cycles: tuple[float, float] | None = None


def priced(parts: tuple[Group, ...], whole: Group, together: float, apart: float, most: float) -> Merge:
    """The merge is made if it takes at `most` this many times the cycles of its parts."""
    if not math.isfinite(together):
        return Merge(parts, None, "a core can't run them as one")
    is_made = together <= most * apart
    if together < apart:
        reason = "one kernel is faster" if is_made else "one kernel would gain too little"
    elif is_made:
        reason = "one kernel is about as fast, and needs less memory"
    else:
        reason = (
            "one kernel would be slower" if whole.axes else "they share no axis, so one core would do it all"
        )
    return Merge(parts, whole if is_made else None, reason, (together, apart))


Decision = TypeVar("Decision", Stored, Merge)
_notes: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("decisions", default=None)


def noted(decision: Decision) -> Decision:
    if (notes := _notes.get()) is not None:
        notes.append(decision)
    return decision


@contextmanager
def listening() -> Iterator[list[Any]]:
    """Gives a list, to which each decision within the block is added."""
    token = _notes.set(notes := list[Any]())
    try:
        yield notes
    finally:
        _notes.reset(token)
