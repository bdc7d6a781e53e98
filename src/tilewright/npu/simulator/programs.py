"""Bodies of statements, made ready for a core to run."""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir.statements import Allocate, Assign, Check, If, Let, Loop, Statement, walk
from tilewright.npu.isa import Await, Barrier, Flag, Instruction, Signal
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator import synchronisation
from tilewright.npu.simulator.cores import Core, S
from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.global_memory import Tensor
from tilewright.npu.simulator.instructions import InstructionStep
from tilewright.npu.simulator.scalars import evaluator, raised
from tilewright.npu.simulator.synchronisation import Progress

# One that can take long, or wait, gives its progress.
Action: TypeAlias = Callable[[Core], Progress | None]


class Prepared(NamedTuple):
    """A statement without a line of its own takes that of the next one."""

    statement: Statement
    action: Action
    location: Location | None


def execute(body: list[Prepared], core: Core) -> Progress:
    for statement, action, location in body:
        core.statement = statement
        try:
            if progress := action(core):
                yield from progress
        except SimulationError as error:
            error.blame(statement, location, core.place)
            raise


class Preparer:
    """Of the instructions and assignments, only those in `computed` get values; None stands for all.

    `other` prepares whatever a level adds to the common statements.
    """

    def __init__(
        self,
        machine: Ascend,
        name: str,
        computed: Container[Statement] | None,
        other: Callable[[Statement], Action] | None = None,
    ) -> None:
        self._machine, self._name, self._computed, self._other = machine, name, computed, other

    def __call__(self, statements: Iterable[Statement], around: Location | None = None) -> list[Prepared]:
        statements, prepared = list(statements), []
        location = _first_location(statements[::-1]) or around
        for statement in reversed(statements):
            location = _first_location([statement]) or location
            try:
                prepared.append(Prepared(statement, self._action(statement, location), location))
            except SimulationError as error:
                error.blame(statement, location, self._name)
                raise
        return prepared[::-1]

    def _action(self, statement: Statement, location: Location | None) -> Action:
        computes = self._computed is None or statement in self._computed
        match statement:
            case Instruction():
                return InstructionStep(statement, self._machine, computes).__call__
            case Flag():
                return synchronisation.flag_step(statement, self._machine)
            case Barrier():
                return synchronisation.barrier_step(statement)
            case Signal():
                return synchronisation.signal_step(statement)
            case Await():
                return lambda core: synchronisation.awaiting(statement, core)
            case Loop():
                return self._loop(statement, self(statement.body, location))
            case If():
                return self._branch(statement, self(statement.body, location))
            case Let() | Check() | Allocate():
                return self._scalar(statement)
            case Assign():
                return self._assign(statement, computes)
        assert self._other, f"no core can run {statement}"
        return self._other(statement)

    def _cycles(self, statement: Statement) -> float:
        return (1 + ex.cost(statement.values)) * self._machine.costs.scalar_cycles

    def _loop(self, loop: Loop, body: list[Prepared]) -> Action:
        limits, proceed = evaluator(loop.start, loop.stop), loop.proceed and evaluator(loop.proceed)
        variable, cycles = loop.variable, self._cycles(loop)

        def run(core: Core) -> Progress:
            for step in range(*limits(core)):
                core.statement = loop
                core.free[S] += cycles
                if proceed and not proceed(core)[0]:
                    break
                core.values[variable] = step
                yield from execute(body, core)
                if core.reached > core.horizon:
                    yield True

        return run

    def _branch(self, branch: If, body: list[Prepared]) -> Action:
        cycles = self._cycles(branch)
        # An integer's sign is much quicker to test than a NumPy bool is to make.
        is_sign = isinstance(branch.condition, ex.NonNegative)
        condition = evaluator(branch.condition.integers[0] + 1 if is_sign else branch.condition)

        def run(core: Core) -> Progress | None:
            core.free[S] += cycles
            return execute(body, core) if condition(core)[0] > 0 else None

        return run

    def _scalar(self, statement: Let | Check | Allocate) -> Action:
        evaluate, cycles = evaluator(*statement.values, *statement.integers), self._cycles(statement)

        def run(core: Core) -> None:
            core.free[S] += cycles
            (value,) = evaluate(core)
            if isinstance(statement, Let):
                core.values[statement.variable] = int(value)
            elif isinstance(statement, Allocate):
                core.tensors[statement.buffer] = Tensor.unwritten(statement.buffer, value)
            elif not value:
                raise raised(statement.failure)

        return run

    def _assign(self, assign: Assign, computes: bool) -> Action:
        """A scalar task's statement, which has no variables."""
        assert not assign.variables, "the control processor takes one element at a time"
        evaluate = evaluator(assign.value, assign.target.address, assign.resume)
        buffer, memory_cycles = assign.target.buffer, self._machine.costs.scalar_memory_cycles
        cycles = self._cycles(assign) + memory_cycles * (1 if computes else len(assign.accesses))

        def run(core: Core) -> None:
            if not computes:
                core.finish_with(core.tensors[buffer].whole(written=True), core.occupy(S, cycles, "write"))
                return
            value, offset, resume = evaluate(core)
            if assign.reducer and (assign.kind == "scatter" or resume > 0):
                value = getattr(np, assign.reducer)(core.load(buffer, offset), value)
            core.occupy(S, cycles, "write")
            core.element(buffer, offset, writes=True)[...] = value

        return run


def _first_location(statements: Iterable[Statement]) -> Location | None:
    return next(filter(None, (getattr(s, "location", None) for s in walk(statements))), None)
