"""Runs one task of a routine on the cores that it has been given."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.levels import Block
from tilewright.ir.statements import Let, Loop, Statement, walk
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import Instruction, Routine
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.cores import Core, Task
from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.global_memory import Tensor
from tilewright.npu.simulator.ordering import Turn
from tilewright.npu.simulator.programs import Prepared, Preparer, execute
from tilewright.npu.simulator.scalars import evaluator
from tilewright.npu.simulator.synchronisation import left_over

Unit: TypeAlias = Literal["cube", "vector", "control"]
# How far one core's copies may get ahead of the others' before they have their turn.
QUANTUM_CYCLES = 256
# Making a routine ready takes longer than a small call of it.
KEPT_ROUTINES = 64


@dataclass(frozen=True)
class Code:
    """A routine that is ready to run: for each of its cores, the kind and the body."""

    routine: Routine
    cores: tuple[tuple[Unit, list[Prepared]], ...]

    @property
    def units(self) -> tuple[Unit, ...]:
        return tuple(unit for unit, _ in self.cores)

    @staticmethod
    @functools.lru_cache(maxsize=KEPT_ROUTINES)
    def of(
        routine: Routine, machine: Ascend, computed: frozenset[Statement] | None, scalar: bool = False
    ) -> "Code":
        """A `scalar` routine's one body is for the control processor."""
        prepare = Preparer(machine, routine.name, computed)
        cores: list[tuple[Unit, list[Prepared]]] = []
        for kind, body in routine.bodies.items():
            for statement in walk(body):
                if isinstance(statement, Instruction) and _core_for(statement) not in (kind, None):
                    error = SimulationError("illegal instruction", f"a {kind} core has no such memory")
                    error.blame(statement, statement.location, routine.name)
                    raise error
            both = kind == "vector" and routine.half is not None
            cores += [("control" if scalar else kind, prepare(body))] * (
                machine.vectors_per_cube if both else 1
            )
        return Code(routine, tuple(cores))


def _core_for(instruction: Instruction) -> Unit | None:
    """That of the first on-chip memory along its path."""
    first = next((memory for memory in instruction.path.split("->") if memory != "GM"), None)
    return None if first is None else "vector" if first == "UB" else "cube"


@functools.lru_cache(maxsize=KEPT_ROUTINES)
def scalar_routine(block: Block) -> Routine:
    """A block that is left to the control processor, as a routine."""
    first, stop, tile = Var("first"), Var("stop"), Var("tile")
    steps = sym.dense_strides([variable.size for variable in block.grid])
    point = (Let(v, ex.index(tile // step % v.size)) for v, step in zip(block.grid, steps, strict=True))
    body = (Loop(tile, first, stop, (*point, *block.body)),)
    scratch = tuple(buffer for buffer, _ in block.locals)
    return Routine(block.name, block.parameters, block.scalars, first, stop, vector=body, scratch=scratch)


@dataclass(frozen=True, eq=False)
class Job:
    """A routine's code, with its arguments."""

    code: Code
    tensors: Sequence[Tensor]
    scalars: Sequence[int]

    @property
    def prefetched(self) -> list[Tensor]:
        pairs = zip(self.code.routine.parameters, self.tensors, strict=True)
        return [tensor for parameter, tensor in pairs if parameter in self.code.routine.prefetched]

    def start(self, chip: Chip, turn: Turn, tiles: range, cores: Sequence[str], time: float) -> Task:
        routine = self.code.routine
        task = Task(chip, turn, len(cores), routine.bypassed)
        tensors = dict(zip(routine.parameters, self.tensors, strict=True))
        given = dict(zip(routine.scalars, self.scalars, strict=True))
        given |= {routine.first: tiles.start, routine.stop: tiles.stop}
        for place, name in enumerate(cores):
            half = {routine.half: max(0, place - 1)} if routine.half is not None else {}
            Core(chip, task, name, time, dict[Any, Any](given | half), tensors)
        spans = evaluator(*(buffer.span for buffer in routine.scratch))(task.cores[0])
        tensors.update(zip(routine.scratch, map(Tensor.unwritten, routine.scratch, spans), strict=True))
        return task

    def advance(self, task: Task) -> Iterator[float]:
        """Issues all of the task, giving the time that it has reached now and then."""
        running = {
            core: execute(body, core) for core, (_, body) in zip(task.cores, self.code.cores, strict=True)
        }
        waiting: set[Core] = set()
        while running:
            if not (able := [core for core in running if core not in waiting]):
                stuck = next(iter(running))
                running[stuck].throw(SimulationError("deadlock", "the other side never signals"))
            core = min(able, key=lambda each: each.reached)
            yield core.reached
            core.horizon, sent = core.reached + QUANTUM_CYCLES, task.signals_sent
            match next(running[core], None):
                case None:
                    del running[core]
                case False:
                    waiting.add(core)
            if task.signals_sent > sent:
                waiting.clear()
        for core in task.cores:
            for _, _, statement in left_over(core):
                error = SimulationError("unpaired flag", "nothing waits for it before the task ends")
                error.blame(statement, self._location_of(statement), core.place)
                raise error
        task.catch_up(float("inf"))

    def _location_of(self, statement: Statement) -> Location | None:
        """The line of the last statement before it that has one, or else of the first after it."""
        statements = [s for body in self.code.routine.bodies.values() for s in walk(body)]
        at = statements.index(statement)
        nearest = (getattr(s, "location", None) for s in (*statements[at::-1], *statements[at:]))
        return next(filter(None, nearest), None)
