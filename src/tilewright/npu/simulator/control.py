"""The control processor: it runs a task graph's control program, and hands each wave to the cores."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir.collectives import Transfer
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import Block, Launch, TaskGraph, Wave, buffers_in, calls_in
from tilewright.ir.statements import Statement, written_by
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import Routine
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.collectives import Collectives, sends_values
from tilewright.npu.simulator.cores import Core, S, Task
from tilewright.npu.simulator.global_memory import Allocation, Tensor
from tilewright.npu.simulator.ordering import Turn
from tilewright.npu.simulator.programs import Action, Preparer, execute
from tilewright.npu.simulator.release import stretches
from tilewright.npu.simulator.scalars import evaluator
from tilewright.npu.simulator.steering import steering
from tilewright.npu.simulator.tasks import Code, Job, scalar_routine
from tilewright.npu.simulator.waves import Dispatcher, Ticket
from tilewright.profiles import titles


class ControlProcessor:
    """With `skips_values`, only the values that steer the run are computed, and no argument changes."""

    def __init__(
        self, chip: Chip, tasks: TaskGraph, routines: Mapping[Block, Routine], skips_values: bool
    ) -> None:
        self._chip, self._tasks, self._skips_values = chip, tasks, skips_values
        self._numbers = {launch: number for number, launch in enumerate(tasks.launches)}
        self._titles = titles(tasks)
        calls = list(calls_in(tasks.body))
        blocks = dict.fromkeys(call.block for call in calls)
        every = {block: routines.get(block) or scalar_routine(block) for block in blocks}
        bound = [
            (every[call.block], dict(zip(every[call.block].parameters, call.arguments, strict=True)))
            for call in calls
        ]
        self._written = {given[parameter] for routine, given in bound for parameter in routine.written}
        self._written |= written_by(tasks.body)
        bodies = [(body, given) for routine, given in bound for body in routine.bodies.values()]
        everything = [(tasks.body, {}), *bodies]
        computed, self._needed = steering(everything, sends_values()) if skips_values else (None, set())
        self._collectives = Collectives(computed)
        self._code = {
            block: Code.of(routine, chip.machine, computed, scalar=block not in routines)
            for block, routine in every.items()
        }
        self._body = Preparer(chip.machine, "the control program", computed, self._action)(tasks.body)

    def run(self, arrays: Sequence[Array], sizes: Mapping[Var, int]) -> Core:
        """Gives its own core as it is at the end."""
        start = self._chip.machine.costs.launch_cycles
        core = Core(self._chip, self._turn(0), "control 0", start, dict[Any, Any](sizes), {})
        self._place(core, arrays)
        with np.errstate(all="ignore"), self._collectives.flights:
            for _ in execute(self._body, core):
                pass
        return core

    def _turn(self, epoch: int) -> Task:
        return Task(self._chip, Turn("the control program", epoch), 1)

    def _place(self, core: Core, arrays: Sequence[Array]) -> None:
        tasks, tensors = self._tasks, core.tensors
        for buffer, array in zip(tasks.signature.arguments, arrays, strict=True):
            written = buffer in self._written
            tensors[buffer] = Tensor.of(buffer, array, written, copied=written and buffer in self._needed)
        grain = math.gcd(*(buffer.dtype.itemsize for buffer, _ in tasks.workspace))
        workspace = Allocation(tasks.workspace_bytes, grain)
        for buffer, offset in tasks.workspace:
            tensors[buffer] = Tensor(buffer, workspace, offset, offset + buffer.nbytes, offset)
        for buffer in (*tasks.signature.results, *buffers_in(tasks.body)):
            if buffer.data is not None:
                tensors[buffer] = Tensor.of(buffer, np.ascontiguousarray(buffer.data), is_written=False)
            elif buffer not in tensors:
                known = sym.free(buffer.span) <= core.values.keys()
                tensors[buffer] = Tensor.unwritten(buffer, evaluator(buffer.span)(core)[0] if known else 0)

    def _action(self, statement: Statement) -> Action:
        return (
            self._collectives.action(statement) if isinstance(statement, Transfer) else self._wave(statement)
        )

    def _wave(self, wave: Statement) -> Action:
        assert isinstance(wave, Wave)

        def run(core: Core) -> None:
            tickets: list[Ticket] = []
            starts: list[int] = []
            in_order = evaluator(wave.surplus)(core)[0] <= 0
            for launch in wave.body:
                starts.append(len(tickets))
                tickets += self._tickets(launch, core, starts, in_order)
            epoch = core.task.turn.epoch
            core.free[S] = Dispatcher(self._chip, tickets, epoch + 1, core.free[S]).run()
            core.task = self._turn(epoch + 2)

        return run

    def _tickets(self, launch: Launch, core: Core, starts: list[int], in_order: bool) -> list[Ticket]:
        """`starts` numbers the first ticket of each launch so far, and of this one."""
        call, number = launch.call, self._numbers[launch]
        self._chip.runs[number] += 1
        tiles, grain, count, *scalars = evaluator(call.tiles, launch.grain, launch.task.size, *call.scalars)(
            core
        )
        job = Job(self._code[call.block], [core.tensors[buffer] for buffer in call.arguments], scalars)
        limits = [(starts[wait.launch], evaluator(wait.start, wait.stop)) for wait in launch.waits]
        tickets = []
        for task in range(count):
            core.values[launch.task] = task
            waits = [range(*(first + limit for limit in evaluate(core))) for first, evaluate in limits]
            if in_order and len(starts) > 1:
                waits = [range(starts[-2], starts[-1])]
            own = range(min(task * grain, tiles), min((task + 1) * grain, tiles))
            needs = stretches(call.block, job.tensors, own) if waits else ()
            name = f"task {task} of {call.block.name}"
            tickets.append(
                Ticket(job, name, own, list(filter(None, waits)), needs, number, self._titles[number])
            )
        return tickets
