"""The ways to run the simulator."""

import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.ir.dtypes import Array
from tilewright.ir.levels import Block, TaskGraph
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import PIPES, Routine
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.collectives import LINK_TRACK
from tilewright.npu.simulator.control import ControlProcessor
from tilewright.npu.simulator.global_memory import Tensor
from tilewright.npu.simulator.tasks import Code, Job
from tilewright.npu.simulator.waves import Dispatcher, Ticket
from tilewright.profiles import TASKS, Profile, Tally, block_times, shared_out


@dataclass(frozen=True, repr=False)
class SimulatedProfile(Profile):
    """Its ticks are cycles. `instructions` gives the cycles of each distinct one, with its data in L2."""

    machine: Ascend
    instructions: Mapping[str, float]

    def save_costs(self, path: str | os.PathLike[str]) -> None:
        """Writes the costs behind this profile, to be replaced by measured ones for `Ascend.with_costs`."""
        self.machine.costs.save(path, self.machine.name, self.instructions)


def run(
    tasks: TaskGraph,
    routines: Mapping[Block, Routine],
    machine: Ascend,
    arrays: Sequence[Array],
    sizes: Mapping[Var, int],
    *,
    delays: int | None = None,
    checks: bool = True,
) -> tuple[list[Array], dict[Var, int]]:
    """Each result's memory, and the sizes with the reported ones. `delays` seeds random stalls of the pipes.

    The control processor runs the blocks that have no routine.
    """
    chip = Chip(machine, checks, None if delays is None else random.Random(delays), records=False)
    end = ControlProcessor(chip, tasks, routines, skips_values=False).run(arrays, sizes)
    reported = {variable: end.values[variable] for variable in tasks.signature.reported}
    return [end.tensors[buffer].elements() for buffer in tasks.signature.results], {**sizes, **reported}


def profile(
    tasks: TaskGraph,
    routines: Mapping[Block, Routine],
    machine: Ascend,
    arrays: Sequence[Array],
    sizes: Mapping[Var, int],
) -> SimulatedProfile:
    """The time of a call that starts with an empty L2. It looks for no hazards."""
    chip = Chip(machine, checks=False)
    end = ControlProcessor(chip, tasks, routines, skips_values=True).run(arrays, sizes)
    blocks = block_times(tasks, sizes, _tallies(chip, len(tasks.launches)))
    return replace(_summary(tasks.signature.name, chip, end.end), blocks=blocks)


def _tallies(chip: Chip, launches: int) -> list[Tally]:
    numbers, starts, ends = np.array(chip.tasks).reshape(-1, 3).T
    cycles, tasks = (
        np.bincount(numbers.astype(int), each, launches) for each in (shared_out(starts, ends), None)
    )
    return [
        Tally((n,), float(cycles[n] / chip.machine.hertz), chip.runs[n], int(tasks[n]))
        for n in range(launches)
    ]


def run_routine(
    routine: Routine,
    machine: Ascend,
    arrays: Sequence[Array],
    *,
    first: int = 0,
    stop: int = 1,
    scalars: Sequence[int] = (),
    delays: int | None = None,
    checks: bool = True,
) -> SimulatedProfile:
    """One task, in place on an array for each parameter."""
    chip = Chip(machine, checks, None if delays is None else random.Random(delays))
    pairs = zip(routine.parameters, arrays, strict=True)
    tensors = [Tensor.of(buffer, array, buffer in routine.written) for buffer, array in pairs]
    job = Job(Code.of(routine, machine, None), tensors, scalars)
    with np.errstate(all="ignore"):
        end = Dispatcher(chip, [Ticket(job, routine.name, range(first, stop))], 0, 0).run()
    return _summary(routine.name, chip, end)


def _summary(name: str, chip: Chip, cycles: float) -> SimulatedProfile:
    machine = chip.machine
    cores = {"cube": machine.cube_cores, "vector": machine.cores, "control": 1, "link": 1}

    def position(core: str, unit: str) -> tuple[int, int, int]:
        kind, number = core.split()
        return list(cores).index(kind), int(number), (TASKS, *PIPES, LINK_TRACK.unit).index(unit)

    timeline = {
        t: chip.timeline[t] for t in sorted(chip.timeline, key=lambda t: position(*t)) if chip.timeline[t]
    }
    use: defaultdict[str, float] = defaultdict(float)
    for (core, unit), spans in timeline.items():
        kind = core.split()[0]
        if unit != TASKS:
            busy = sum(end - start for _, start, end in spans)
            use[f"{kind} {unit}" if unit in PIPES else kind] += busy / (cores[kind] * cycles)
    dram = {"DRAM->L2": chip.shared.read_bytes, "L2->DRAM": chip.shared.written_bytes}
    moved = dict(chip.bytes_moved) | dram
    return SimulatedProfile(
        name, machine.name, True, cycles, machine.hertz, dict(use), moved, timeline, machine, chip.priced
    )
