"""How much of a contraction a cube core holds at once. Planning and selection agree through it."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign
from tilewright.npu.isa import BLOCK_BYTES, FRACTAL
from tilewright.npu.lowering.contractions import operand_type
from tilewright.npu.machines import Ascend

SUM_BYTES = 4
# L1 takes this many steps of the sum in one copy, if it has room.
STEPS_HELD = 4


@dataclass(frozen=True)
class CubeTiles:
    """L0C holds `rows` x `columns` sums. L0A and L0B hold `depth` of their terms, and L1 holds `held`.

    With `keeps_left`, L1 has room for those rows of the left factor in full, to use for all the columns.
    Each is an int, or an array of one for each tiling.
    """

    rows: Any
    columns: Any
    depth: Any
    held: Any
    keeps_left: Any


def cube_tiles(
    shape: tuple[Any, Any, Any], itemsize: int, sharers: int, machine: Ascend, depth: int | None = None
) -> CubeTiles:
    """For a product of shape (m, n, k), one of `sharers` in its block. All but the sums come in two sets."""
    unit = max(FRACTAL, BLOCK_BYTES // itemsize)
    m, n, k = (np.ceil(size / unit) * unit for size in shape)
    room = {memory: size // sharers for memory, size in machine.capacity.items()}

    def down(size: Any) -> Any:
        return np.maximum(unit, size // unit * unit)

    def even(size: Any, most: Any) -> Any:
        return np.ceil(size / np.ceil(size / down(most)) / unit) * unit

    sums, longest = room["L0C"] // SUM_BYTES, min(room["L0A"], room["L0B"]) // (2 * unit * itemsize)
    square = 2 ** (int(np.log2(sums)) // 2)
    rows = even(m, np.minimum(longest, np.maximum(square, sums // n)))
    columns = even(n, np.minimum(longest, sums // rows))
    steps = np.minimum(room["L0A"] // rows, room["L0B"] // columns) // (2 * itemsize)
    steps = down(np.minimum(np.minimum(steps, k), depth or np.inf))
    in_l1 = np.clip(room["L1"] // (2 * (rows + columns) * steps * itemsize), 1, STEPS_HELD)
    held = steps * in_l1
    keeps_left = (n > columns) & ((rows * (k + steps) + 2 * columns * held) * itemsize <= room["L1"])
    return CubeTiles(rows, columns, steps, held, keeps_left)


def tiles_of(contraction: Assign, sharers: int, machine: Ascend, depth: int | None) -> CubeTiles:
    """For a contraction in the cube's form."""
    m, n, k = (max(1, sym.most(v.size)) for v in (*contraction.axes[-2:], contraction.over[-1]))
    tiles = cube_tiles((m, n, k), operand_type(contraction).itemsize, sharers, machine, depth)
    return CubeTiles(*map(int, astuple(tiles)))
