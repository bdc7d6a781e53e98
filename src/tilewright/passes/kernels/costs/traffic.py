"""The cycles that a tile spends on memory: fetching what it hasn't seen, and coming back to the rest."""

import functools
import math

import numpy as np

from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, read_by, written_by
from tilewright.machine import Machine
from tilewright.passes.kernels.costs.tilings import Amount, Tilings
from tilewright.passes.stages import access

# Starting a new run of addresses costs as much as this many bytes, while the prefetcher catches up.
RUN_BYTES = 256
# The matrix unit hides most of the time that its operands take to arrive.
EXPOSED_BY_CONTRACTION = 0.3


def cycles_per_byte(footprint: Amount, machine: Machine) -> Amount:
    """For data that is used again after `footprint` bytes have gone by. The nearest memory is free."""
    return np.interp(np.log(footprint + 1), *_rates_by_footprint(machine))


@functools.lru_cache(maxsize=16)
def _rates_by_footprint(machine: Machine) -> tuple[Amount, Amount]:
    """The corners of that curve, against the footprint's logarithm."""
    rates = [
        0,
        *(1 / memory.bytes_per_cycle for memory in machine.memories[1:]),
        2 / machine.shared.bytes_per_cycle,
    ]
    edges = [math.log(memory.size * share) for memory in machine.memories for share in (0.5, 1.5)]
    return np.array(edges), np.repeat(rates, 2)[1:-1]


def memory_cycles(tilings: Tilings) -> Amount:
    schedule = tilings.schedule
    fetching: Amount = 0
    revisited: Amount = 0
    held: dict[Buffer, Amount] = {}
    reached: dict[Buffer, tuple[int, Assign]] = {}
    passed = _passed_on(schedule.group.stages)
    for stage in schedule.group.stages:
        exposed = EXPOSED_BY_CONTRACTION if stage.kind == "contract" else 1
        # A stencil's neighbours come with the same cache lines.
        for element in {(e.buffer, e.free, e is stage.target): e for e in stage.accesses}.values():
            buffer = element.buffer
            local = buffer in schedule.locals
            if local and buffer in passed:
                continue
            # The first stage to use a buffer fetches it, and so does one that uses far more of it.
            if (reach := access.points(access.used(element, stage))) > 2 * reached.get(buffer, (0,))[0]:
                reached[buffer] = reach, stage
            if not local and reached[buffer][1] is stage:
                fetching = fetching + exposed * tilings.repeats(element.free) * _fetch(
                    element, stage, tilings
                )
                at_every_step = tilings.is_streamed(stage.variables) and not tilings.is_streamed(element.free)
                if not (at_every_step or _is_transposed(element, stage)):
                    continue
            size = tilings.footprint(element)
            revisited = revisited + exposed * tilings.repeats(stage.variables) * size
            outlives_step = local and schedule.stream is not None and buffer not in schedule.stream.private
            held[buffer] = size * tilings.repeats(element.free) if outlives_step else size
    return fetching + revisited * cycles_per_byte(sum(held.values()), tilings.machine)


def _passed_on(stages: tuple[Assign, ...]) -> set[Buffer]:
    """The results that are used only within one walk down columns, and so stay in registers."""
    passed: set[Buffer] = set()

    def shares_walk(stage: Assign, first: Assign, later: tuple[Assign, ...]) -> bool:
        order = access.memory_order(stage)
        is_down = order[-1] not in stage.over if stage.over else stage.target.buffer in passed
        waits = not read_by([stage]).isdisjoint(written_by(each for each in later if each.reduces))
        return (
            is_down and not waits and [v.size for v in order] == [v.size for v in access.memory_order(first)]
        )

    for place in reversed(range(len(stages))):
        first, later = stages[place], stages[place + 1 :]
        if first.kind in ("map", "scan"):
            readers = [stage for stage in later if first.target.buffer in read_by([stage])]
            if readers and all(shares_walk(s, first, later) for s in readers + [first] * bool(first.over)):
                passed.add(first.target.buffer)
    return passed


def _is_transposed(element: Element, stage: Assign) -> bool:
    """Whether the stage walks across the element's cache lines, and so comes back to each."""
    if stage.kind == "contract" or len(access.used(element, stage)) < 2:
        return False
    return 1 < access.stride(element, access.memory_order(stage)[-1]) < math.inf


def _fetch(element: Element, stage: Assign, tilings: Tilings) -> Amount:
    machine = tilings.machine
    if element.buffer.packed:
        # It is one long run. The program's other weights have pushed it out since the last call.
        return tilings.nbytes(element) / machine.shared.bytes_per_cycle
    run = tilings.run(element, stage)
    # What every tile reads may stay near; anything else is at best one level further out.
    footprint = element.buffer.typical_bytes
    if all(axis.of(stage) in element.free for axis in tilings.schedule.grid):
        footprint = max(footprint, 2 * machine.nearest.size)
    restarts = RUN_BYTES / np.maximum(run * element.dtype.itemsize, machine.alignment)
    return cycles_per_byte(footprint, machine) * tilings.footprint(element) * (1 + restarts)
