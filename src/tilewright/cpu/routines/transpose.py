"""Transposes a tile through registers."""

import numpy as np

from tilewright.cpu.llvm.builder import POINTER, Module, Value
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import F32, F64, I64
from tilewright.machine import Machine

# Shuffles are cheap within this many bytes. Pieces of that size are put in place as they are loaded.
PIECE_BYTES = 16


def transposition(itemsize: int, machine: Machine) -> Unit:
    """`target[j, i] = source[i, j]`, both with contiguous rows.

    Arguments: the source's rows and columns, the source, its row stride, the target, its row stride.
    """
    dtype = {4: F32, 8: F64}.get(itemsize, np.dtype(f"u{itemsize}"))
    piece = PIECE_BYTES // itemsize
    lanes = max(piece, min(machine.lanes(dtype), 16))
    name = f"transpose_{itemsize}x{lanes}"

    def write() -> Module:
        module = Module()
        with module.function(name, None, I64, I64, POINTER, I64, POINTER, I64) as code:
            rows, columns, source, source_row, target, target_row = code.arguments

            def move(i: Value, j: Value, height: int, width: int) -> None:
                pieces = [
                    source.at((i + row) * source_row + j, dtype).load(dtype, width) for row in range(height)
                ]
                vectors = [_joined(pieces[row::width]) for row in range(width)]
                for _ in range(width.bit_length() - 1):
                    pairs = zip(vectors[: width // 2], vectors[width // 2 :], strict=True)
                    vectors = [_zipped(a, b, width, half) for a, b in pairs for half in (0, width // 2)]
                for column, vector in enumerate(vectors):
                    target.at((j + column) * target_row + i, dtype).store(vector)

            start, whole_columns = code.constant(0), columns & -piece
            for height in sorted({lanes, piece, 1}, reverse=True):
                stop = rows & -height
                with code.count(start, stop, height) as i:
                    if height > 1:
                        with code.count(0, whole_columns, piece) as j:
                            move(i, j, height, piece)
                    with (
                        code.count(whole_columns if height > 1 else 0, columns) as j,
                        code.count(i, i + height) as row,
                    ):
                        move(row, j, 1, 1)
                start = stop
        return module

    return Unit(name, write)


def _joined(pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        pieces = [a.shuffle(range(2 * a.lanes), b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _zipped(a: Value, b: Value, piece: int, half: int) -> Value:
    """Interleaves one half of each piece of `a` with that of `b`."""
    starts = range(half, a.lanes, piece)
    return a.shuffle(
        [side + start + lane for start in starts for lane in range(piece // 2) for side in (0, a.lanes)], b
    )
