"""A running task and its cores.

A core's scalar pipe issues statements in order. Issuing an instruction fixes when its pipe runs it, and
its values are computed in the order of those times, so a missing flag really does give wrong ones.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import PIPES, Register
from tilewright.npu.machines import OnChip
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.global_memory import Stretch, Tensor
from tilewright.npu.simulator.history import Strided
from tilewright.npu.simulator.local_memory import LocalMemory
from tilewright.npu.simulator.ordering import Access, Clock, Clocks, Turn

S = PIPES.index("S")
MOST_PENDING = 256
# When a flag or a signal is raised, what is then sure, and the statement that raised it.
Notice: TypeAlias = tuple[float, Clock | None, Statement]


class Task:
    """`finished_with` says when it last read, or last wrote, each stretch of global memory."""

    def __init__(self, chip: Chip, turn: Turn, cores: int, bypassed: Collection[Buffer] = ()) -> None:
        self.turn, self.bypassed = turn, bypassed
        self.clocks = Clocks(turn, cores) if chip.checks else None
        self.cores: list[Core] = []
        self.signals_sent = 0
        self.finished_with: dict[Stretch, float] = {}
        self._pending: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()

    def defer(self, time: float, effect: Callable[[], None]) -> None:
        heapq.heappush(self._pending, (time, next(self._numbers), effect))
        # All that the earliest must follow was issued before it, and so has been computed.
        if len(self._pending) > MOST_PENDING:
            heapq.heappop(self._pending)[2]()

    def catch_up(self, time: float) -> None:
        """Computes the values of all that has ended by then."""
        while self._pending and self._pending[0][0] <= time:
            heapq.heappop(self._pending)[2]()


class Core:
    """By pipe, `free` is when it can start more work, and `done` is when its last copy's data arrives."""

    statement: Statement

    def __init__(
        self,
        chip: Chip,
        task: Task,
        name: str,
        start: float,
        values: dict[Var | Register, Any],
        tensors: dict[Buffer, Tensor],
    ) -> None:
        self.chip, self.task, self.name, self.values, self.tensors = chip, task, name, values, tensors
        self.lanes = range(len(task.cores) * len(PIPES), (len(task.cores) + 1) * len(PIPES))
        task.cores.append(self)
        self.free, self.done = [start] * len(PIPES), [start] * len(PIPES)
        self.spans = [chip.spans(name, pipe) for pipe in PIPES]
        self.flags: dict[int, Notice] = {}
        self.flag_waits: dict[int, Access] = {}
        # By channel and sender.
        self.signals: defaultdict[tuple[int, Core], deque[Notice]] = defaultdict(deque)
        # It gives other cores a turn once its copies get past the `horizon`, so that they share fairly.
        self.reached = self.horizon = start
        self._memories: dict[OnChip, LocalMemory] = {}
        self._scalar_cycles = chip.machine.costs.scalar_cycles

    @property
    def end(self) -> float:
        return max(*self.free, *self.done)

    @property
    def place(self) -> str:
        return f"{self.task.turn.name}, on {self.name}"

    @property
    def other_side(self) -> list["Core"]:
        """A cube core's vector cores, or a vector core's cube core."""
        cube, *vectors = self.task.cores
        if not vectors:
            raise SimulationError("illegal instruction", "only a mixed routine has another side")
        return vectors if self is cube else [cube]

    def memory(self, name: OnChip) -> LocalMemory:
        if name not in self._memories:
            machine = self.chip.machine
            self._memories[name] = LocalMemory(machine.capacity[name], not machine.vector_barriers)
        return self._memories[name]

    def issue(self, pipe: int) -> float:
        """When the pipe can start on the next statement."""
        free = self.free
        issued = free[S] = free[S] + self._scalar_cycles
        start = free[pipe] if free[pipe] > issued else issued
        return start + self.chip.delay() if self.chip.delays else start

    def occupy(self, pipe: int, cycles: float, label: str) -> float:
        start = self.issue(pipe)
        end = self.free[pipe] = start + cycles
        self.spans[pipe].append((label, start, end))
        return end

    def access(self, pipe: int) -> Access | None:
        clocks = self.task.clocks
        return clocks.tick(self.lanes[pipe], self.statement) if clocks else None

    def touch(self, tensor: Tensor, where: Strided, writes: bool, access: Access | None, end: float) -> None:
        """Checks an access to global memory against all earlier ones."""
        if access and self.task.clocks and not tensor.allocation.is_constant:
            tensor.allocation.history.record(
                tensor.buffer, where, writes, access._replace(end=end), self.task.clocks
            )

    def finish_with(self, stretch: Stretch, time: float) -> None:
        finished = self.task.finished_with
        finished[stretch] = max(time, finished.get(stretch, 0))

    def element(self, buffer: Buffer, offset: int, writes: bool) -> Array:
        """One element of global memory, as the scalar pipe finds it now."""
        tensor = self.tensors[buffer]
        first = tensor.locate(offset, buffer.dtype.itemsize)
        self.touch(tensor, (first, (), ()), writes, self.access(S), self.free[S])
        self.task.catch_up(self.free[S])
        self.finish_with(tensor.whole(writes), self.free[S])
        return np.ndarray((), buffer.dtype, tensor.allocation.bytes, first)

    def load(self, buffer: Buffer, offset: int) -> Any:
        self.occupy(S, self.chip.machine.costs.scalar_memory_cycles, "read")
        return self.element(buffer, offset, writes=False)[()]
