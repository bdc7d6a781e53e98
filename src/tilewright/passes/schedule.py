"""Makes the execute level: cuts calls into tasks, plans the workspace and finds the waits."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import BlockProgram, Call, Launch, TaskGraph, Wait, workspace_lives
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes import memory, regions

# Work that can be shared out repays handing it to other cores from about here.
PARALLEL_CYCLES = 15_000
LEAST_TASK_CYCLES = 6_000
MOST_TASKS_PER_CORE = 24
# A launch is compared only with those of its own stage, and stages run one after another. That keeps
# the waits, and the time to find them, linear in the number of launches.
LAUNCHES_PER_STAGE = 12


def schedule(program: BlockProgram, machine: Machine) -> TaskGraph:
    calls = [call for call in program.body if call.block.tiles != 0]
    workspace = memory.plan(workspace_lives(calls), machine.alignment)
    launches = [_launch(call, _task_count(call, machine)) for call in calls]
    shared_cycles = sum(launch.call.cycles for launch in launches if launch.task.size != 1)
    if machine.cores == 1 or shared_cycles < PARALLEL_CYCLES:
        return TaskGraph(program.signature, tuple(_launch(call, 1) for call in calls), workspace, False)
    return TaskGraph(program.signature, tuple(_with_waits(launches, dict(workspace))), workspace, True)


def _task_count(call: Call, machine: Machine) -> int:
    tasks = max(1, min(int(call.cycles // LEAST_TASK_CYCLES), MOST_TASKS_PER_CORE * machine.cores))
    return tasks - tasks % machine.cores or tasks


def _launch(call: Call, most_tasks: int) -> Launch:
    tiles = sym.static(call.block.tiles)
    grain = -(-tiles // most_tasks)
    return Launch(call, grain, _task_variable(-(-tiles // grain)), ())


@functools.cache
def _task_variable(tasks: int) -> Var:
    """Shared among launches, so that equal waits are worked out once."""
    return Var("task", tasks)


@dataclass
class _Step:
    """A launch being ordered. `settled` numbers launches that finish before any task of this one starts."""

    number: int
    launch: Launch
    regions: list[regions.Region]
    waits: list[Wait] = field(default_factory=list)
    settled: set[int] = field(default_factory=set)

    def wait_for_all(self, earlier: "_Step") -> None:
        if earlier.number not in self.settled:
            self.waits.append(Wait(earlier.number, 0, earlier.launch.task.size))
            self.settled |= {earlier.number, *earlier.settled}

    def wait_for_conflicts(self, earlier: "_Step") -> None:
        if earlier.number in self.settled:
            return
        ranges = dict.fromkeys(
            regions.tasks_touching(earlier.launch, theirs, self.launch, ours)
            for ours in self.regions
            for theirs in earlier.regions
            if ours.conflicts(theirs)
        )
        if (0, earlier.launch.task.size) in ranges:
            self.wait_for_all(earlier)
        elif ranges:
            self.waits += [Wait(earlier.number, start, stop) for start, stop in ranges]
            self.settled |= earlier.settled


def _with_waits(launches: Sequence[Launch], workspace: Mapping[Buffer, int]) -> Iterator[Launch]:
    block_regions = functools.cache(regions.block_regions)
    stage: list[_Step] = []
    for number, launch in enumerate(launches):
        step = _Step(
            number, launch, list(regions.placed(block_regions(launch.call.block), launch.call, workspace))
        )
        if len(stage) == LAUNCHES_PER_STAGE:
            for earlier in reversed(stage):
                step.wait_for_all(earlier)
            stage, step.settled = [], set()
        for earlier in reversed(stage):
            step.wait_for_conflicts(earlier)
        # No wait is empty, so any one within the stage leads back to a task of its first launch.
        if number > LAUNCHES_PER_STAGE and not step.waits:
            step.waits.append(Wait(stage[0].number, 0, 1))
        stage.append(step)
        yield replace(launch, waits=tuple(step.waits))
