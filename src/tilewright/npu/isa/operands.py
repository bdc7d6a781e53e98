"""What instructions read and write: windows of on-chip tiles, regions of global memory, and scalars."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import U8, DType
from tilewright.ir.expressions import Expr
from tilewright.ir.symbolic import Int
from tilewright.npu.machines import OnChip

# Rows of UB start at multiples of this many bytes.
BLOCK_BYTES = 32
# The cube works on squares of this many rows and columns.
FRACTAL = 16


@dataclass(eq=False)
class Tile:
    """`rows` x `columns` elements of a core's own memory. It is virtual until it has a byte `address`.

    A `transposed` tile, in L1 only, is loaded from a region whose rows, not columns, are adjacent.
    Placed copies keep their virtual tile's `serial`.
    """

    name: str
    memory: OnChip
    dtype: DType
    rows: int
    columns: int
    address: int | None = None
    transposed: bool = False
    serial: int = field(default_factory=sym.next_serial_number)

    @staticmethod
    def holding(name: str, memory: OnChip, dtype: DType, rows: Int, columns: Int) -> Tile:
        """The smallest legal tile with room for any such shape."""
        block = BLOCK_BYTES // dtype.itemsize
        down, across = (1, block) if memory == "UB" else (max(FRACTAL, block),) * 2
        height, width = (max(1, sym.most(size)) for size in (rows, columns))
        return Tile(name, memory, dtype, sym.round_up(height, down), sym.round_up(width, across))

    @property
    def nbytes(self) -> int:
        return self.rows * self.columns * self.dtype.itemsize

    def placed(self, address: int) -> Tile:
        return replace(self, address=address)

    def window(
        self, rows: Int | None = None, columns: Int | None = None, row: Int = 0, column: Int = 0
    ) -> Window:
        """The part that starts at (`row`, `column`). By default it is the whole."""
        shape = (self.rows if rows is None else rows, self.columns if columns is None else columns)
        return Window(self, *shape, row * self.columns + column, self.columns, self.dtype)


@dataclass(frozen=True)
class Window:
    """`rows` runs of `columns` elements of a tile, `pitch` elements apart, from element `offset`.

    In UB, any `pitch` and `dtype` may be laid over a tile's bytes, so reshapes and bit casts are free.
    Every vector is one row, whether it stands for a row or for a column.
    """

    tile: Tile
    rows: Int
    columns: Int
    offset: Int
    pitch: int
    dtype: DType

    @property
    def shape(self) -> tuple[Int, Int]:
        return self.rows, self.columns

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.rows, self.columns, self.offset

    @property
    def extent(self) -> tuple[int, int]:
        """The range of its tile's bytes that it can ever touch."""
        last = self.offset + (self.rows - 1) * self.pitch + self.columns
        start, stop = (n * self.dtype.itemsize for n in (sym.bounds(self.offset)[0], sym.bounds(last)[1]))
        return int(max(start, 0)), int(min(max(stop, 0), self.tile.nbytes))

    @property
    def is_interleaved(self) -> bool:
        """Whether it skips rows of its tile, which other windows may then take."""
        return self.pitch * self.dtype.itemsize > self.tile.columns * self.tile.dtype.itemsize

    def cell(self, row: Int, column: Int) -> Window:
        """One element, for the scalar pipe."""
        return replace(self, rows=1, columns=1, offset=self.offset + row * self.pitch + column)

    def as_type(self, dtype: DType) -> Window:
        """The same bits as another type of the same width."""
        assert dtype.itemsize == self.dtype.itemsize
        return replace(self, dtype=dtype)

    def with_integers(self, change: Callable[[Int], Int]) -> Window:
        rows, columns, offset = map(change, self.integers)
        return Window(self.tile, rows, columns, offset, self.pitch, self.dtype)


@dataclass(frozen=True)
class Region:
    """Elements of a buffer in global memory: `offset`, plus any index within `shape` times `strides`.

    Offsets and strides count elements, as `Buffer.address` does. A copy's last dimension is its window's
    columns, and the others, in C order, are its rows. The scalar pipe's regions have no dimensions.
    """

    buffer: Buffer
    offset: Int
    shape: tuple[Int, ...] = ()
    strides: tuple[Int, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.offset, *self.shape, *self.strides

    def with_integers(self, change: Callable[[Int], Int]) -> Region:
        shape, strides = (tuple(map(change, part)) for part in (self.shape, self.strides))
        return Region(self.buffer, change(self.offset), shape, strides)


@dataclass(eq=False)
class Register(Expr):
    """A scalar that a `read` gives to the statements that follow it in the same body."""

    serial: int
    dtype: DType

    @staticmethod
    def fresh(dtype: DType) -> Register:
        return Register(sym.next_serial_number(), dtype)


# A scalar operand is any expression. The scalar pipe works it out as it issues the instruction.
Operand: TypeAlias = Window | Region | Expr


def new_window(name: str, dtype: DType, rows: Int, columns: Int, memory: OnChip = "UB") -> Window:
    """All of a fresh virtual tile's valid part."""
    return Tile.holding(name, memory, dtype, rows, columns).window(rows, columns)


def new_mask(name: str, rows: Int, columns: Int) -> Window:
    """Room for a comparison of that shape: a bit for each element, the lowest bit first."""
    return new_window(name, U8, rows, sym.ceil_divide(columns, 8))
