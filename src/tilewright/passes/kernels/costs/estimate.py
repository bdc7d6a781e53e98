"""Adds up a kernel's time from that of one tile."""

import math

import numpy as np

from tilewright.passes.kernels.costs.arithmetic import stage_cycles
from tilewright.passes.kernels.costs.tilings import Amount, Tilings, ceil
from tilewright.passes.kernels.costs.traffic import memory_cycles
from tilewright.passes.stages import access

# In cycles.
KERNEL_OVERHEAD = 400
STAGE_OVERHEAD = 25
# Cores never finish quite together: this share of a tile is lost at the end.
STRAGGLING = 0.15
# An edge tile needs code of its own, so an even cut wins a tie.
UNEVEN = 0.005
# A contraction may keep a whole tile of sums in scratch memory, which is reserved however small the call.
MOST_SUMS = 1 << 22


def estimate(tilings: Tilings) -> tuple[Amount, Amount]:
    """The cycles of all tiles together, and how long the machine takes over them."""
    schedule, machine = tilings.schedule, tilings.machine
    tile = memory_cycles(tilings)
    for stage in schedule.group.stages:
        tile = tile + tilings.repeats(stage.variables) * (STAGE_OVERHEAD + stage_cycles(stage, tilings))
    tile = tile * (1 + UNEVEN * sum(axis.typical % size != 0 for axis, size in tilings.sizes.items()))
    for stage in schedule.group.stages:
        if stage.kind == "contract":
            # So may a factor that is summed along several axes, such as an image's windows.
            windows = [factor.free for factor in access.factors(stage)] * (len(stage.over) > 1)
            for variables in (stage.axes, *windows):
                tile = tile * np.maximum(1, tilings.points(variables) / MOST_SUMS)
    tiles = math.prod(tilings.counts[axis] for axis in schedule.grid)
    shared = (ceil(tiles, machine.cores) + STRAGGLING) * tile + machine.dispatch_cycles
    return tiles * tile, KERNEL_OVERHEAD + np.minimum(tiles * tile, shared) + _combining(tilings)


def _combining(tilings: Tilings) -> Amount:
    """Cycles to combine partial results, where the grid cuts through a reduction."""
    overhead, rate = (
        KERNEL_OVERHEAD + tilings.machine.dispatch_cycles / 2,
        tilings.machine.shared.bytes_per_cycle,
    )
    return sum((parts > 1) * (overhead + size / rate) for parts, size in tilings.partial_results())
