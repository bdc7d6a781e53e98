"""Zeroes the memory that a program may read before it writes, as the simulator would report that read.

That is a part of an `np.empty` array, or state that a loop or a branch starts without, such as a result
not yet returned. Memory that is only written, or is written in full before it is read, is left alone.
"""

import itertools
from collections.abc import Iterator, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Allocate, Assign, Compound, HostCall, Statement, buffers_of, read_by
from tilewright.ir.symbolic import Int
from tilewright.passes.stages.allocation import is_unbounded
from tilewright.passes.stages.forming import without_empty_axes

# A start and a stop for each dimension.
Box = list[tuple[Int, Int]]


def with_unwritten_zeroed(program: Sequence[Statement]) -> tuple[Statement, ...]:
    waiting = {b for b in read_by(program) if b.space in ("workspace", "result") and b.data is None}

    def zeroed(body: Sequence[Statement]) -> Iterator[Statement]:
        for place, statement in enumerate(body):
            # Of what a compound is the first to touch, only results outlive its body.
            spaces = ("result",) if isinstance(statement, Compound) else ("result", "workspace")
            new = [
                buffer for buffer in buffers_of([statement]) if buffer in waiting and buffer.space in spaces
            ]
            waiting.difference_update(new)
            if isinstance(statement, Allocate):
                yield statement
                yield from _zeros_after(statement, body[place + 1 :]) if new else ()
                continue
            for buffer in new:
                yield from (
                    () if _is_filled(buffer, buffer.shape, body[place:]) else _zeros(buffer, buffer.shape)
                )
            if isinstance(statement, Compound):
                statement = statement.replace(body=tuple(zeroed(statement.body)))
            yield statement

    return tuple(zeroed(program))


def _zeros_after(allocate: Allocate, body: Sequence[Statement]) -> list[Assign]:
    buffer = allocate.buffer
    shape = (allocate.size,) if len(buffer.shape) == 1 and is_unbounded(buffer) else buffer.shape
    return (
        []
        if allocate.size == sym.product(shape) and _is_filled(buffer, shape, body)
        else _zeros(buffer, shape)
    )


def _is_filled(buffer: Buffer, shape: tuple[Int, ...], body: Sequence[Statement]) -> bool:
    """Whether the body writes all of it before it reads any: at once, or as a concatenation does."""
    filled: Box | None = None
    for stage in itertools.takewhile(lambda statement: buffer not in read_by([statement]), body):
        if isinstance(stage, HostCall) and stage.target is buffer:
            return True
        if isinstance(stage, Assign) and stage.target.buffer is buffer and stage.kind != "scatter":
            filled = _joined(filled, _box(stage))
            points = sym.product(axis.size for axis in stage.variables if axis in stage.target.free)
            is_whole = points == sym.product(shape) and not stage.target.children
            if is_whole or filled == [(0, size) for size in shape]:
                return True
    return False


def _box(stage: Assign) -> Box | None:
    box: Box = []
    for entry in stage.target.index:
        start, axis = sym.split(entry, stage.variables)
        if axis != 0 and not isinstance(axis, sym.Var):
            return None
        box.append((start, start + (axis.size if isinstance(axis, sym.Var) else 1)))
    return box


def _joined(first: Box | None, second: Box | None) -> Box | None:
    """Both, if the second goes on where the first ends, and otherwise one of them."""
    if first is None or second is None:
        return first or second
    differing = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    if len(differing) != 1 or differing[0][0][1] != differing[0][1][0]:
        return first
    return [(a[0], b[1]) for a, b in zip(first, second, strict=True)]


def _zeros(buffer: Buffer, shape: tuple[Int, ...]) -> list[Assign]:
    index = sym.axes_for(shape)
    return without_empty_axes(
        Assign(ex.Element(buffer, index), ex.constant(0, buffer.dtype), sym.variables(index))
    )
