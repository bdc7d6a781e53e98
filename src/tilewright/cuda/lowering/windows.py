"""The part of a buffer that an access covers, where that is a box."""

from collections.abc import Iterable
from typing import NamedTuple

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, buffers_of, read_by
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
        sides = zip(self.starts, self.sizes, self.buffer.shape, strict=True)
        return all(sym.at_most(0, start) and sym.at_most(start + size, end) for start, size, end in sides)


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
    """Whether the body first touches the buffer by writing it, whatever happens, without reading it."""
    first = next(statement for statement in body if buffer in buffers_of([statement]))
    is_plain = isinstance(first, Assign) and first.kind != "scatter" and first.resume == 0
    return is_plain and buffer not in read_by([first])
