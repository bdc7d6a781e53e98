"""Pads by writing only the border, where the very next write covers all the rest."""

from collections.abc import Iterator

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Constant, Element
from tilewright.ir.statements import Assign, Statement, buffers_of
from tilewright.machine import Machine

# For each dimension, where a box starts and stops.
Box = list[tuple[int, int]]


def fill_only_borders(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    fills: dict[Buffer, Assign] = {}
    interiors: dict[Statement, Box] = {}
    for statement in body:
        earlier = {buffer: fills.pop(buffer, None) for buffer in buffers_of([statement])}
        if not isinstance(statement, Assign) or (box := _box(statement)) is None:
            continue
        buffer = statement.target.buffer
        if isinstance(statement.value, Constant) and box == [(0, size) for size in buffer.shape]:
            # A smaller fill costs less than the kernels of its borders would.
            fills |= {buffer: statement} if buffer.nbytes > machine.largest_private.size else {}
        elif (fill := earlier[buffer]) and all(load.buffer is not buffer for load in statement.loads):
            interiors[fill] = box
    return tuple(
        part
        for whole in body
        for part in (_around(whole, interiors[whole]) if whole in interiors else [whole])
    )


def _box(stage: Assign) -> Box | None:
    """The elements that the stage writes, if they are a box of a known size."""
    box, unused = [], set(stage.axes)
    for entry in stage.target.index:
        axis = next(iter(sym.free(entry) & unused), None)
        start, size = (entry, 1) if axis is None else (entry - axis, axis.size)
        if not isinstance(start, int) or not isinstance(size, int):
            return None
        box.append((start, start + size))
        unused.discard(axis)
    return box if stage.kind == "map" and not unused else None


def _around(fill: Statement, interior: Box) -> Iterator[Assign]:
    assert isinstance(fill, Assign)
    buffer = fill.target.buffer
    rest: Box = [(0, sym.static(size)) for size in buffer.shape]
    for dimension, (start, stop) in enumerate(interior):
        for side in (0, start), (stop, rest[dimension][1]):
            if side[0] < side[1]:
                slab = [*rest[:dimension], side, *rest[dimension + 1 :]]
                axes = sym.axes_for(last - first for first, last in slab)
                index = tuple(first + axis for (first, _), axis in zip(slab, axes, strict=True))
                yield fill.replace(target=Element(buffer, index), axes=sym.variables(axes))
        rest[dimension] = start, stop
