"""Makes the execute level: gathers calls into waves of tasks, plans the workspace and finds the waits."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import BlockProgram, Call, Launch, TaskGraph, Wait, Wave, workspace_lives
from tilewright.ir.statements import Let, Statement, transform
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.tasks import memory, regions, waves, workload

# Work that can be shared out repays handing it to other cores from about here.
PARALLEL_CYCLES = 15_000
LEAST_TASK_CYCLES = 6_000
MOST_TASKS_PER_CORE = 24
# A launch is compared only with those of its own stage, and stages run one after another. That keeps
# the waits, and the time to find them, linear in the number of launches.
LAUNCHES_PER_STAGE = 12
_LARGEST_GRAIN = 1 << 62


def schedule(
    program: BlockProgram, machine: Machine, cutter: "Callable[[], Cutter] | None" = None
) -> TaskGraph:
    new_cutter = cutter or functools.partial(Cutter, machine.cores)
    body = waves.gathered(program.body, lambda calls: new_cutter().wave(calls)) or (Wave(()),)
    workspace = memory.plan(workspace_lives(body), machine.alignment)
    offsets = dict(workspace)

    def ordered(statement: Statement) -> list[Statement]:
        if isinstance(statement, Wave) and statement.may_share:
            return [replace(statement, body=tuple(_with_waits(statement.body, offsets)))]
        return [statement]

    return TaskGraph(program.signature, transform(body, ordered), workspace)


class Cutter:
    """Cuts one wave's calls into tasks. Whatever doesn't fold is left to Lets before the wave."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._lets: list[Let] = []

    def wave(self, calls: Sequence[Call]) -> list[Statement]:
        work = [self._named("work", workload.cycles(call), 0, workload.MOST_CYCLES) for call in calls]
        whole = tuple(
            Launch(call, n, _greater(call.tiles, 1), _task_variable(1))
            for call, n in zip(calls, work, strict=True)
        )
        if self._cores > 1:
            launches = tuple(map(self._cut, whole))
            if (wave := Wave(launches, self.surplus(launches))).may_share:
                return [*self._lets, wave]
        return [*self._lets, Wave(whole)]

    def surplus(self, launches: Sequence[Launch]) -> Int:
        """Positive if the launches repay sharing among cores."""
        shared = sym.total(each.cycles * _lesser(each.task.size - 1, 1) for each in launches)
        return shared - PARALLEL_CYCLES + 1

    def wanted(self, launch: Launch) -> tuple[Int, int]:
        """How many tasks to aim for, and the most that this can be."""
        cores, most = self._cores, MOST_TASKS_PER_CORE * self._cores
        worthwhile = _lesser(_greater(launch.cycles // LEAST_TASK_CYCLES, 1), most)
        return _greater(worthwhile // cores * cores, _lesser(worthwhile, cores)), most

    def _cut(self, launch: Launch) -> Launch:
        tiles, (even, most) = launch.grain, self.wanted(launch)
        if 1 in (tiles, even):
            return launch
        wanted = self._named("wanted", even, 1, most)
        grain = self._named("grain", (tiles - 1) // wanted + 1, 1, _LARGEST_GRAIN)
        tasks = self._named("tasks", (tiles - 1) // grain + 1, 1, most)
        return replace(
            launch, grain=grain, task=_task_variable(tasks) if isinstance(tasks, int) else Var("task", tasks)
        )

    def _named(self, name: str, value: Int | ex.Expr, least: int, most: int) -> Int:
        if isinstance(value, int):
            return value
        variable = Var(name, most + 1, least)
        self._lets.append(Let(variable, value if isinstance(value, ex.Expr) else ex.index(value)))
        return variable


def _lesser(left: Int, right: Int) -> Int:
    """Unlike `sym.minimum` it attempts no proofs, which here would all fail, and take milliseconds to."""
    return min(left, right) if isinstance(left, int) and isinstance(right, int) else sym.Minimum(left, right)


def _greater(left: Int, right: Int) -> Int:
    return -_lesser(-left, -right)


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
