"""Loads and stores of a window. Columns that aren't adjacent in memory are copied as rows, and transposed."""

import contextlib
import dataclasses
from collections.abc import Sequence

from tilewright.errors import Location
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I8, I16, I32
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.copies.boxes import Box, MisalignedError, in_chunks, one_by_one
from tilewright.npu.copies.engine import Direction, Engine
from tilewright.npu.copies.pieces import linear_pieces
from tilewright.npu.isa import Region, Tile, Window, instruction
from tilewright.npu.machines import Ascend

# A tile is turned over in parts of about this many bytes, so that its padded twin takes little room.
TURNED_BYTES = 16 << 10
TURNED_TYPES = {dtype.itemsize: dtype for dtype in (I8, I16, I32)}


def load(
    window: Window,
    element: Element,
    axes: Sequence[Var | None],
    machine: Ascend,
    location: Location | None = None,
    is_changing: bool = False,
) -> list[Statement] | None:
    """Fills a window of UB with `element`, or gives None if only the scalar pipe can.

    The last of `axes` runs along the window's columns. The others count its rows, in C order, and all but
    the first of those have constant sizes. None stands for an axis that the element doesn't depend on.
    Where the buffer `is_changing`, another core may be writing what lies between the elements.
    """
    return _transfer(
        window, element, axes, Engine("load", element.buffer, window.tile, machine, location, is_changing)
    )


def store(
    window: Window,
    element: Element,
    axes: Sequence[Var | None],
    machine: Ascend,
    location: Location | None = None,
) -> list[Statement] | None:
    """The reverse of `load`."""
    return _transfer(window, element, axes, Engine("store", element.buffer, window.tile, machine, location))


def strided(
    direction: Direction, window: Window, region: Region, machine: Ascend, location: Location | None
) -> list[Statement]:
    """One copy of rows, or as many as the chip's limits call for."""
    index = sym.axes_for(window.shape)
    place = window.offset + sym.dot(index, (window.pitch, 1))
    box = Box(sym.variables(index), region.offset + sym.dot(index, region.strides), place)
    return Engine(direction, region.buffer, window.tile, machine, location)(box)


def _transfer(
    window: Window, element: Element, axes: Sequence[Var | None], engine: Engine
) -> list[Statement] | None:
    sizes: list[Int] = [window.rows] if len(axes) == 2 else [1 if a is None else a.size for a in axes[:-1]]
    index = sym.axes_for([*sizes, window.columns])
    steps = [*(window.pitch * step for step in sym.dense_strides(sizes)), 1]
    values = {axis: value for axis, value in zip(axes, index, strict=True) if axis is not None}
    box = Box(
        sym.variables(index), sym.substitute(element.address, values), window.offset + sym.dot(index, steps)
    )
    with contextlib.suppress(MisalignedError):
        return linear_pieces(box, engine)
    is_aligned = sym.known_divisor(window.offset) % engine.block == 0
    return _turned(box, engine) if is_aligned and element.dtype.itemsize in TURNED_TYPES else None


def _turned(box: Box, engine: Engine) -> list[Statement]:
    """The run becomes an axis of rows that is adjacent in memory, or else a single element."""

    def again(part: Box) -> list[Statement]:
        return _turned(part, engine)

    column = next((axis for axis in box.axes if box.step(axis) == 1), None)
    if column is None:
        return linear_pieces(box, engine)
    row = next((axis for axis in box.axes if axis is not column and box.stride(axis) == 1), None)
    if row is None and len(box.axes) == 2 and engine.direction == "load" and not engine.is_changing:
        with contextlib.suppress(MisalignedError):
            return _thinned(box, column, engine)
    if others := [axis for axis in box.axes if axis not in (row, column)]:
        return one_by_one(box, others[0], again)
    rows, dtype = 1 if row is None else row.size, TURNED_TYPES[engine.buffer.dtype.itemsize]
    twin = Tile.holding("turned", "UB", dtype, column.size, rows)
    most = sym.round_up(max(TURNED_BYTES // (twin.columns * dtype.itemsize), 1), engine.block)
    if twin.rows > most:
        return in_chunks(box, column, most, again)
    pitch = sym.round_up(twin.rows, engine.block) if row is None else box.step(row)
    upright = Window(engine.tile, rows, column.size, box.corner(box.place), pitch, dtype)
    turned = twin.window(column.size, rows)
    place = column * twin.columns + (0 if row is None else row)
    axes = (column,) if row is None else (column, row)
    copies = linear_pieces(Box(axes, box.address, place), dataclasses.replace(engine, tile=twin))
    if engine.direction == "load":
        return [*copies, _transpose(upright, turned, engine)]
    return [_transpose(turned, upright, engine), *copies]


def _thinned(box: Box, column: Var, engine: Engine) -> list[Statement]:
    """Columns a short way apart are loaded with those between them. Turned over, those are rows to skip."""
    (row,), stride = (axis for axis in box.axes if axis is not column), box.stride(column)
    if not isinstance(stride, int) or not 1 < stride <= engine.block:
        raise MisalignedError
    dtype = TURNED_TYPES[engine.buffer.dtype.itemsize]
    across = Var("across", sym.maximum(0, (column.size - 1) * stride + 1))
    wide = Tile.holding("wide", "UB", dtype, row.size, across.size)
    twin = Tile.holding("turned", "UB", dtype, column.size * stride, row.size)
    most = sym.round_up(TURNED_BYTES // (twin.columns * stride * dtype.itemsize) + 1, engine.block)
    if sym.most(column.size) > most:
        return in_chunks(box, column, most, lambda part: _turned(part, engine))
    whole = Box((row, across), sym.substitute(box.address, {column: 0}) + across, row * wide.columns + across)
    kept = Window(twin, column.size, row.size, 0, twin.columns * stride, dtype)
    upright = Window(engine.tile, row.size, column.size, box.corner(box.place), box.step(row), dtype)
    return [
        *linear_pieces(whole, dataclasses.replace(engine, tile=wide)),
        _transpose(twin.window(across.size, row.size), wide.window(row.size, across.size), engine),
        _transpose(upright, kept, engine),
    ]


def _transpose(target: Window, source: Window, engine: Engine) -> Statement:
    return instruction(engine.machine, "transpose", target, source, location=engine.location)
