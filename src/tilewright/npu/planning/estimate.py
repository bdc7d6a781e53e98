"""Adds up a kernel's time on an Ascend chip, from what one tile asks of each pipe."""

import functools
import math

import numpy as np

from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, read_by, written_by
from tilewright.npu.isa import BLOCK_BYTES, FRACTAL
from tilewright.npu.lowering.contractions import operand_type, operands
from tilewright.npu.lowering.cube_tiles import SUM_BYTES, cube_tiles
from tilewright.npu.lowering.drains import rounded_load
from tilewright.npu.machines import Ascend
from tilewright.npu.planning.vector_work import Pipes, VectorWork
from tilewright.npu.scheduling import LEVELS
from tilewright.passes.kernels.costs.tilings import Amount, Tilings, ceil
from tilewright.passes.stages import access

# The share of the other pipes' work that the busiest can't hide, at each level of the buffer plan.
EXPOSED = {0: 0.2, 1: 0.05, 2: 0.02}
# Stages that are cut into strips overlap nothing of each other, and start each strip anew.
IN_STRIPS, STRIP_CYCLES = 1.5, 400
# Cycles for one core to see what another has stored, and for a core to see its own stores.
HANDOVER_CYCLES = 600


def estimate(tilings: Tilings, machine: Ascend, buffers: int | None) -> tuple[Amount, Amount]:
    """The cycles of all tiles together, and how long the chip takes over them."""
    schedule = tilings.schedule
    products = [stage for stage in schedule.group.stages if stage.kind == "contract"]
    others = [s for s in schedule.group.stages if s.kind != "contract" and not (products and rounded_load(s))]
    share = 1 / 2 if products else 1
    work = VectorWork(others, tilings, machine, read_by(products) | written_by(products), share)
    tile, ramp = _vector_cycles(work, machine, buffers)
    if products:
        cube = [_cube_cycles(stage, len(products), tilings, machine) for stage in products]
        busy, start = sum(cycles for cycles, _ in cube), cube[0][1]
        if read_by(products) & written_by(others):
            handovers = sum(2 * HANDOVER_CYCLES * tilings.repeats(stage.variables) for stage in products)
            starts = sum(
                first * tilings.repeats(s.variables) for s, (_, first) in zip(products, cube, strict=True)
            )
            in_turn = busy + starts + tile + ramp + handovers
            # Skewing leaves two trips under way at once, but for the first and the last.
            trips = tilings.repeats(products[0].variables) if _can_be_skewed(products, others) else 1
            tile, ramp = (
                np.maximum(np.maximum(busy, tile), in_turn / 2) * (trips - 1) / trips + in_turn / trips,
                0,
            )
        else:
            tile, ramp = np.maximum(busy, tile), np.minimum(busy, tile) + ramp + start
    tiles = math.prod(tilings.counts[axis] for axis in schedule.grid)
    cores = min(machine.cores, machine.cube_cores) if products else machine.cores
    # Under a mask, the longest tile has twice the usual work, and may be the last to start.
    busiest = (ceil(tiles, cores) + bool(schedule.conditions)) * tile
    time = busiest + ramp + np.maximum(0, _dram_cycles(tilings, machine) - 0.8 * busiest)
    return tiles * tile, machine.dispatch_cycles + time + _combining(tilings, machine)


def _can_be_skewed(products: list[Assign], others: list[Assign]) -> bool:
    is_plain = all(isinstance(factor, Element) for factor in operands(products[0]))
    return len(products) == 2 and is_plain and read_by(products[:1]).isdisjoint(written_by(others))


def _vector_cycles(work: VectorWork, machine: Ascend, buffers: int | None) -> tuple[Amount, Amount]:
    """For one tile among many, and what the first and the last of a run add."""
    levels = LEVELS if buffers is None else (buffers,)
    fullness = {level: work.nbytes(level) / machine.capacity["UB"] for level in levels}
    fits = {level: share <= 1 for level, share in fullness.items()}
    kept = functools.reduce(np.logical_or, fits.values(), np.False_)
    exposed = functools.reduce(
        np.minimum, (np.where(fit, EXPOSED[level], IN_STRIPS) for level, fit in fits.items())
    )
    pipes = work.pipes(kept)
    # With two sets of buffers, just two tiles are on their way at any time.
    alone = pipes.total + machine.costs.dram_latency_cycles + machine.costs.l2_latency_cycles
    tile = np.maximum(pipes.longest, alone / 3) + exposed * (alone - pipes.longest)
    tile = tile + ~kept * np.ceil(fullness[levels[-1]]) * work.stage_count * STRIP_CYCLES
    return tile, np.maximum(alone - tile, 0)


def _cube_cycles(stage: Assign, sharers: int, tilings: Tilings, machine: Ascend) -> tuple[Amount, Amount]:
    """For one tile, and until its first step can start."""
    costs, itemsize = machine.costs, operand_type(stage).itemsize
    m, n, k = (
        functools.reduce(np.maximum, map(tilings.extent, side))
        for side in (*access.own_variables(stage), stage.over)
    )
    times = tilings.repeats(stage.variables) * tilings.points(stage.variables) / (m * n * k)
    tiles = cube_tiles((m, n, k), itemsize, sharers, machine)
    down, across, steps = ceil(m, tiles.rows), ceil(n, tiles.columns), ceil(k, tiles.depth)
    left, right = (ceil(side, FRACTAL) * FRACTAL * k * itemsize for side in (m, n))
    fractals = (
        ceil(m, FRACTAL) * ceil(n, FRACTAL) * ceil(k * itemsize, BLOCK_BYTES) * (2 if itemsize == 4 else 1)
    )
    pieces, loaded = down * across, left * np.where(tiles.keeps_left, 1, across) + right * down
    packed = sum(
        size for size, f in zip((left, right), operands(stage), strict=True) if not isinstance(f, Element)
    )
    extracting = left * across / costs.left_bytes_per_cycle + right * down / costs.right_bytes_per_cycle
    pipes = Pipes(
        loaded / costs.l1_load_bytes_per_cycle + 2 * costs.copy_cycles * pieces * ceil(k, tiles.held),
        np.maximum(fractals, extracting + costs.copy_cycles * 2 * pieces * steps) + 20 * pieces * steps,
        m * n * SUM_BYTES / costs.drain_bytes_per_cycle + costs.copy_cycles * pieces,
    )
    # With room for one set of sums, the cube stands still while they drain.
    single = 2 * sharers * tiles.rows * tiles.columns * SUM_BYTES > machine.capacity["L0C"]
    busy = np.maximum(pipes.longest, single * (pipes.compute + pipes.store)) + 0.02 * pipes.total
    # Pieces of a tile leave its last drains and first loads with less to hide behind.
    busy = busy * np.where(pieces > 1, 1.04, 1)
    # Of two tiles that tie, the wider has longer runs to load and to store.
    busy = busy * np.where(m > n, 1.005, 1)
    packing = packed * (1 / costs.load_bytes_per_cycle + 1 / costs.store_bytes_per_cycle)
    first = (pipes.load / ceil(k, tiles.held) + ~single * pipes.store) / pieces
    return times * (busy + packing), first


def _dram_cycles(tilings: Tilings, machine: Ascend) -> float:
    """The least that the kernel can take, as each byte of its tensors passes the chip's edge."""
    schedule = tilings.schedule
    touched = {
        element.buffer: access.points(access.used(element, stage)) * element.dtype.itemsize
        for stage in schedule.group.stages
        for element in stage.accesses
        if element.buffer not in schedule.locals and not _is_cached(element.buffer, machine)
    }
    return sum(touched.values()) * machine.hertz / machine.dram_bytes_per_second


def _is_cached(buffer: Buffer, machine: Ascend) -> bool:
    return buffer.space == "workspace" and buffer.typical_bytes < machine.shared.size // 4


def _combining(tilings: Tilings, machine: Ascend) -> Amount:
    """Cycles to combine partial results, where the grid cuts through a reduction."""
    cycles: Amount = 0
    for stage in tilings.schedule.group.stages:
        parts = math.prod(
            tilings.counts[axis] for axis in tilings.schedule.grid if axis.of(stage) in stage.over
        )
        nbytes = parts * access.points(stage.axes) * stage.value.dtype.itemsize
        cores = min(machine.cores, max(1, access.points(stage.axes) // 64))
        each = nbytes / (cores * machine.costs.load_bytes_per_cycle)
        cycles = cycles + (parts > 1) * (machine.dispatch_cycles + 2 * HANDOVER_CYCLES + 2 * each)
    return cycles
