"""The part of a buffer that an access covers, where that is a box."""

from collections.abc import Iterable
from typing import NamedTuple

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, buffers_of, read_by, walk
from tilewright.ir.symbolic import Int, Var


class Window(NamedTuple):
    buffer: Buffer
    starts: tuple[Int, ...]
    sizes: tuple[Int, ...]

    @property
    def free(self) -> frozenset[Var]:
        return frozenset().union(*map(sym.free, self.starts + self.sizes))

    @property
    def is_inside(self) -> bool:
        """Whether it can be read even where the program wouldn't read it."""
        return _whole(self.buffer).covers(self)

    def covers(self, other: "Window") -> bool:
        sides = zip(self.starts, self.sizes, other.starts, other.sizes, strict=True)
        return all(sym.at_most(a, b) and sym.at_most(b + n, a + m) for a, m, b, n in sides)


def walkers(element: Element, statement: Statement) -> list[Var | None] | None:
    """For each dimension, the variable of the statement's that steps through it, if any does.

    It is None unless they all step by one, and each through one dimension.
    """
    own = statement.variables if isinstance(statement, Assign) else ()
    found: list[Var | None] = []
    for entry in element.index:
        moving = sym.split(entry, own)[1]
        if ex.lookups_in(entry) or (moving != 0 and (not isinstance(moving, Var) or moving in found)):
            return None
        found.append(moving if isinstance(moving, Var) else None)
    return found


def window_of(element: Element, statement: Statement) -> Window | None:
    if (variables := walkers(element, statement)) is None:
        return None
    starts = (entry if v is None else entry - v for entry, v in zip(element.index, variables, strict=True))
    return Window(element.buffer, tuple(starts), tuple(1 if v is None else v.size for v in variables))


def starts_afresh(buffer: Buffer, body: Iterable[Statement]) -> bool:
    """Whether the body starts by writing all that it touches of the buffer, whatever happens."""
    first, *others = (statement for statement in body if buffer in buffers_of([statement]))
    is_plain = isinstance(first, Assign) and first.kind != "scatter" and first.resume == 0
    if not (isinstance(first, Assign) and is_plain) or buffer in read_by([first]):
        return False
    written = window_of(first.target, first)
    later = (window_of(e, s) for s in walk(others) for e in s.accesses if e.buffer is buffer)
    return written is not None and all(written.covers(window or _whole(buffer)) for window in later)


def _whole(buffer: Buffer) -> Window:
    return Window(buffer, (0,) * len(buffer.shape), buffer.shape)
