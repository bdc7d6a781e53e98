"""Adds up a kernel's time from that of one tile."""

import functools
import math

import numpy as np

from tilewright.cuda.costs import capacity
from tilewright.cuda.costs.arithmetic import LATENCY, busy_cycles, waiting_cycles
from tilewright.cuda.costs.tile import Tile
from tilewright.cuda.costs.traffic import traffic
from tilewright.cuda.lowering.scatters import is_atomic
from tilewright.cuda.sizes import CHUNK, GROUP_SUMS
from tilewright.ir import symbolic as sym
from tilewright.passes.kernels.costs import Amount, Tilings
from tilewright.passes.kernels.costs.tilings import ceil
from tilewright.passes.stages import access

# What the whole chip does in a cycle: bytes from DRAM, and atomics.
DRAM_BYTES, ATOMICS = 1700, 32
# The cycles to start a tile, and the share of one that is lost at the end.
STARTING, STRAGGLING = 40, 0.1
# The bytes of values that a core's registers hold comfortably, and the tiles that it runs at once.
REGISTER_BYTES, MOST_RESIDENT = 160 << 10, 16
# How much longer it takes where registers spill, and where one group of warps has the tensor cores to itself.
SPILLING, ONE_GROUP = 6, 1.4
# What each doubling of a tile costs, as a share of the time. Small ones keep the memory system fuller.
LARGE_TILES = 0.02


def estimate(tilings: Tilings, is_fast: bool) -> tuple[Amount, Amount]:
    """The cycles of all tiles together, and how long the machine takes over them."""
    tile, machine, grid = Tile(tilings, is_fast), tilings.machine, tilings.schedule.grid
    tiles = math.prod(tilings.counts[axis] for axis in grid)
    if len(tile.stages) == 1 and is_atomic(tile.stages[0]):  # Lowering shares out its points.
        points = access.points(tile.stages[0].variables)
        return points, machine.dispatch_cycles + points / ATOMICS + tiles

    held, shared = (
        capacity.register_bytes(tile) / REGISTER_BYTES,
        capacity.shared_bytes(tile) / machine.nearest.size,
    )
    resident = np.clip(np.floor(1 / np.maximum(held, shared)), 1, MOST_RESIDENT)
    computing, waiting = (
        sum(tilings.repeats(stage.variables) * part(tile, stage) for stage in tile.stages)
        for part in (busy_cycles, waiting_cycles)
    )
    if tile.contractions:
        sums = functools.reduce(np.maximum, (tile.points(stage.axes) for stage in tile.contractions))
        computing = computing * np.where((resident < 2) & (sums < 2 * GROUP_SUMS), ONE_GROUP, 1)
    moved, fresh = traffic(tile, tiles)
    busy = STARTING + _overlapped(moved / machine.shared.bytes_per_cycle, computing, 1 / 5)
    busy = busy * np.where(held > 1, SPILLING, 1) * np.maximum(1, shared)

    # A length that is read from data may well be half its likely value, and then tiles are fewer.
    is_unsure = any(variable.from_data for axis in grid for variable in sym.free(axis.size))
    each_core = (ceil(tiles, machine.cores) + ceil(tiles / (1 + is_unsure), machine.cores)) / 2
    # Tiles that share a core hide each other's waits.
    cores = (each_core + STRAGGLING) * busy + ceil(each_core, resident) * (LATENCY + waiting)
    time = machine.dispatch_cycles + _overlapped(cores, fresh / DRAM_BYTES, 1 / 8)
    if not tile.contractions:
        points = functools.reduce(np.maximum, (tile.points(stage.variables) for stage in tile.stages))
        doublings = np.log2(np.maximum(1, points / (2 * CHUNK if tile.stream else CHUNK / 2)))
        time = time * (1 + LARGE_TILES * doublings)
    return tiles * (busy + waiting), time + _combining(tilings)


def _overlapped(first: Amount, second: Amount, exposed: float) -> Amount:
    return np.maximum(first, second) + exposed * np.minimum(first, second)


def _combining(tilings: Tilings) -> Amount:
    """Cycles to combine partial results, where the grid cuts through a reduction."""
    partials = tilings.partial_results()
    return sum(
        (parts > 1) * (tilings.machine.dispatch_cycles + 2 * nbytes / DRAM_BYTES)
        for parts, nbytes in partials
    )
