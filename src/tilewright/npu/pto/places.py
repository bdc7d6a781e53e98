"""Windows as PTO's tiles, and regions as its views of tensors."""

from dataclasses import replace
from typing import NamedTuple

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.npu.isa import BLOCK_BYTES, Region, Window
from tilewright.npu.machines import Ascend
from tilewright.npu.pto.scalars import Scalars
from tilewright.npu.pto.text import pointer_type, stored_type

_SPACES = {"UB": "vec", "L1": "mat", "L0A": "left", "L0B": "right", "L0C": "acc"}
# The order of a cube tile's squares, and of the elements within one.
_ROWS_OF_SQUARES = ", slayout=row_major"
_COLUMNS_OF_SQUARES = ", blayout=col_major, slayout=row_major"
_TRANSPOSED_SQUARES = ", slayout=col_major"


class Typed(NamedTuple):
    name: str
    type: str


def room_for(window: Window, multiple: int) -> tuple[int, int]:
    """The most rows and columns that it can have, the columns rounded up."""
    elements = window.tile.nbytes // window.dtype.itemsize
    rows, columns = (
        int(max(1, min(sym.bounds(size)[1], limit)))
        for size, limit in ((window.rows, -(-elements // window.pitch)), (window.columns, elements))
    )
    return rows, sym.round_up(columns, multiple)


def _enclosure(window: Window, rows: int, columns: int) -> tuple[int, int, int]:
    """The first element, the rows and the pitch of the least tile around a window in UB, of that room."""
    block = BLOCK_BYTES // window.dtype.itemsize
    start, stop = (byte // window.dtype.itemsize for byte in window.extent)
    if rows == 1:
        first = start // block * block
        return first, 1, sym.round_up(max(columns, stop - first), block)
    first = start // window.pitch * window.pitch
    return first, max(rows, -((first - stop) // window.pitch)), window.pitch


class Places:
    def __init__(self, scalars: Scalars, machine: Ascend) -> None:
        self._scalars, self._text, self._machine = scalars, scalars.text, machine

    def _type(
        self, window: Window, shape: tuple[int, ...], valid: tuple[Int, ...], is_column: bool = False
    ) -> str:
        tile = window.tile
        layout = {
            "UB": ", blayout=col_major" if is_column else "",
            "L1": _TRANSPOSED_SQUARES if tile.transposed else _COLUMNS_OF_SQUARES,
            "L0A": _ROWS_OF_SQUARES if self._machine.processor == "a3" else _COLUMNS_OF_SQUARES,
            "L0B": _TRANSPOSED_SQUARES,
            "L0C": _COLUMNS_OF_SQUARES + ", fractal=1024",
        }[tile.memory]
        element = "u" * (window.dtype.kind == "u") + stored_type(window.dtype)
        part = "" if valid == shape else f", valid={'x'.join(map(_size, valid))}"
        return f"!pto.tile_buf<{_SPACES[tile.memory]}, {shape[0]}x{shape[1]}x{element}{part}{layout}>"

    def _allocate(
        self,
        window: Window,
        first: int,
        shape: tuple[int, ...],
        valid: tuple[Int, ...],
        is_column: bool = False,
    ) -> Typed:
        """The tile of that shape which starts at element `first` of the window's."""
        assert window.tile.address is not None, f"{window.tile.name} has no address"
        address = self._text.constant(window.tile.address + first * window.dtype.itemsize, "i64")
        kind = self._type(window, shape, valid, is_column)
        sizes = zip(("row", "col"), valid, strict=True)
        given = "".join(f" valid_{axis} = {self._scalars.integer(n)}" for axis, n in sizes if sym.free(n))
        return Typed(
            self._text.value(f"pto.alloc_tile addr = {address}{given} : {kind}", window.tile.name), kind
        )

    def whole(self, window: Window) -> Typed:
        """All of its tile, for an instruction that takes an offset of its own."""
        shape = window.tile.nbytes // (window.pitch * window.dtype.itemsize), window.pitch
        return self._allocate(window, 0, shape, shape)

    def tile(self, window: Window, is_column: bool = False, room: tuple[int, int] | None = None) -> Typed:
        """It covers as little as it can, as the assembler takes an instruction to touch all of it.

        A vector that `is_column` stands upright. `room` is the size to declare for a window in UB.
        """
        if window.tile.memory != "UB":
            assert window.offset == 0, "only a copy between on-chip memories can start inside a cube's tile"
            return self._allocate(window, 0, (window.tile.rows, window.tile.columns), window.shape)
        least = room or room_for(window, BLOCK_BYTES // window.dtype.itemsize)
        first, rows, pitch = _enclosure(window, *least)
        offset, turn = window.offset - first, -1 if is_column else 1
        outer, inner, valid = (rows, pitch)[::turn], least[::turn], window.shape[::turn]
        if offset == 0 and room in (None, outer) and not window.is_interleaved:
            return self._allocate(window, first, outer, valid, is_column)
        parent = self._allocate(window, first, outer, outer, is_column)
        corner = ((0, offset) if rows == 1 else (offset // pitch, offset % pitch))[::turn]
        at, sizes = (", ".join(map(self._scalars.integer, pair)) for pair in (corner, valid))
        kind = self._type(window, inner, valid, is_column)
        view = f"pto.subview {parent.name}[{at}] sizes [{inner[0]}, {inner[1]}] valid [{sizes}]"
        return Typed(self._text.value(f"{view} : {parent.type} -> {kind}", window.tile.name), kind)

    def view(self, region: Region, transposed: bool, writes: bool) -> Typed:
        if len(region.shape) < 2:
            columns = sym.product(region.shape)
            region = replace(region, shape=(1, columns), strides=(columns, 1))
        text, integer = self._text, self._scalars.integer
        pointer, element = self._scalars.pointer(region.buffer, writes), stored_type(region.dtype)
        if region.offset != 0:
            kind = pointer_type(region.dtype)
            pointer = text.value(f"pto.addptr {pointer}, {integer(region.offset)} : {kind}, index -> {kind}")
        zeros = (0,) * len(region.shape)
        shape, strides, origin = (
            ", ".join(map(integer, part)) for part in (region.shape, region.strides, zeros)
        )
        whole = f"!pto.tensor_view<{'?x' * len(zeros)}{element}>"
        part = f"!pto.partition_tensor_view<{'x'.join(map(_size, region.shape))}x{element}>"
        layout = f"{{layout = #pto.layout<{'dn' if transposed else 'nd'}>}}"
        tensor = text.value(
            f"pto.make_tensor_view {pointer}, shape = [{shape}], strides = [{strides}] {layout} : {whole}"
        )
        view = f"pto.partition_view {tensor}, offsets = [{origin}], sizes = [{shape}] : {whole} -> {part}"
        return Typed(text.value(view, region.buffer.name), part)


def _size(size: Int) -> str:
    return str(size) if isinstance(size, int) else "?"
