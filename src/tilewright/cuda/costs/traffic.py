"""The bytes that a tile moves."""

import numpy as np

from tilewright.cuda.costs.tile import Tile
from tilewright.cuda.sizes import LARGEST_TILE, ROWS
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.passes.kernels.costs import Amount
from tilewright.passes.kernels.costs.tilings import ceil
from tilewright.passes.stages import access

# Memory is fetched in sectors. A short run also wastes about this much of DRAM's time.
SECTOR, RUN_BYTES = 32, 24
# What a tile comes back to is mostly still in L2, if one tile for each core takes less than this share of it.
KEPT_SHARE, LOST_ANYWAY = 1 / 16, 0.25


def traffic(tile: Tile, tiles: Amount) -> tuple[Amount, Amount]:
    """The bytes that one tile moves to and from L2, and those of all tiles that reach DRAM."""
    tilings, machine = tile.tilings, tile.tilings.machine
    moved: Amount = 0
    fresh: Amount = 0
    seen: set[Buffer] = set()
    for stage in tile.stages:
        for element in dict.fromkeys(stage.accesses):
            buffer, run = element.buffer, _run_bytes(tile, element, stage)
            waste = np.maximum(1 + RUN_BYTES / run, SECTOR / run)
            nbytes = tilings.repeats(element.free) * tilings.nbytes(element) * waste
            if stage.kind == "contract" and element is not stage.target:
                nbytes = nbytes * _rereads(tile, element, stage)
            is_kept = tile.is_held(buffer)
            if buffer in seen and buffer not in tile.locals and (stage.kind != "contract" or tile.stream):
                is_kept = np.asarray(tile.room(element.free) <= LARGEST_TILE)
            is_near = nbytes * machine.cores < KEPT_SHARE * machine.shared.size
            share = np.where(is_near & (buffer in seen or buffer in tile.locals), LOST_ANYWAY, 1)
            moved = moved + ~is_kept * nbytes
            fresh = fresh + ~is_kept * share * np.minimum(tiles * nbytes, buffer.typical_bytes * waste)
        seen |= {element.buffer for element in stage.accesses}
    return moved, fresh


def _rereads(tile: Tile, factor: Element, contraction: Assign) -> Amount:
    """A product that is too large for the registers is done in parts."""
    others = tile.points(variable for variable in contraction.axes if variable not in factor.free)
    return np.where(tile.room(contraction.axes) > LARGEST_TILE, ceil(others, ROWS), 1)


def _run_bytes(tile: Tile, element: Element, stage: Assign) -> Amount:
    """The length of the runs of addresses in which a tile meets the element."""
    if not access.used(element, stage):
        return SECTOR
    return tile.tilings.run(element, stage) * element.dtype.itemsize
