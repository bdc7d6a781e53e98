"""A program's waves as tables of int64, so that no code is compiled for them.

Each kind of row is declared once: with ints in it to be written here, and with generated values
in it when `read` loads it. A call's workspace holds the intermediates, then the scratch
and the counters of the wave that is running.
"""

import itertools
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tilewright.cpu.llvm.builder import POINTER, Operand, Value
from tilewright.cpu.runtime.frames import Frame
from tilewright.ir import interpreter
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64, U8, Array
from tilewright.ir.levels import Launch, TaskGraph, Wait, Wave
from tilewright.ir.symbolic import Int

LINE = 64
WORD = I64.itemsize
NO_SLOT = -1
LARGEST_COPY = 4 << 20
LARGE_SCRATCH = 1 << 20

Word = TypeVar("Word", int, Value)
Row = TypeVar("Row")


class WaveRow(NamedTuple, Generic[Word]):
    """`cycles` and `surplus` are amounts, and `counters` is an offset into the workspace.

    `threads` is the most that may take part. The first counter holds the verdict.
    """

    launches: Word
    launch_count: Word
    cycles: Word
    surplus: Word
    threads: Word
    run_on_pool: Word
    workspace_slot: Word
    counters: Word
    counter_bytes: Word


class LaunchRow(NamedTuple, Generic[Word]):
    """`caller` calls `block` on `arguments`. Tasks are numbered through the wave, errors through the program.

    From `cycles` to `tasks` are amounts. The last three are offsets into the workspace: a line for
    each thread's share of the tasks, a line that counts finished tasks, and a word for each task. The
    last two are 0 if nothing looks at them. Thread n has its scratch at `scratch + n * scratch_step`.
    """

    caller: Word
    block: Word
    arguments: Word
    cycles: Word
    tiles: Word
    grain: Word
    tasks: Word
    earlier_tasks: Word
    earlier_errors: Word
    waits: Word
    wait_count: Word
    scratch: Word
    scratch_step: Word
    shares: Word
    finished: Word
    flags: Word


class ArgumentRow(NamedTuple, Generic[Word]):
    """A pointer or an integer: an entry of the frame plus `offset`, or with NO_SLOT the offset alone."""

    slot: Word
    offset: Word


class WaitRow(NamedTuple, Generic[Word]):
    """`ranges` has a RangeRow for each waiting task, or is null if they all wait for the whole `launch`."""

    launch: Word
    ranges: Word


class RangeRow(NamedTuple, Generic[Word]):
    start: Word
    stop: Word


def read(kind: Callable[..., Row], table: Value, index: Operand = 0) -> Row:
    """Generates the loads of one row. LLVM drops those that go unused."""
    words = len(typing.get_type_hints(typing.get_origin(kind)))
    row = table.to(POINTER).at(table.code.value(index) * words, I64)
    return kind(*(row.at(word, I64).load(I64) for word in range(words)))


def amount(word: Value, frame: Value) -> Value:
    """A number that may vary: the word itself, or if that is negative, the slot that is its complement."""
    return (word < 0).select(frame.at(word.code.intrinsic("smax", ~word, 0), I64).load(I64), word)


def read_launch(wave: WaveRow[Value], number: Value, frame: Value) -> LaunchRow[Value]:
    """With its amounts looked up."""
    row = read(LaunchRow[Value], wave.launches, number)
    cycles, tiles, grain, tasks = (amount(w, frame) for w in (row.cycles, row.tiles, row.grain, row.tasks))
    return row._replace(cycles=cycles, tiles=tiles, grain=grain, tasks=tasks)


def workspace_of(wave: WaveRow[Value], frame: Value) -> Value:
    return frame.at(wave.workspace_slot, POINTER).load(POINTER)


class Entry(NamedTuple):
    """How to run a block."""

    caller: int
    block: int
    earlier_errors: int


class ScratchPlan(NamedTuple):
    """Each thread of a wave has `step` bytes. After those, the launches that are `apart` have their own."""

    step: int
    apart: dict[Launch, int]
    nbytes: int


class Tables:
    """The tables of one program. They and its constants stay in place while this object lives."""

    def __init__(
        self, graph: TaskGraph, entries: Mapping[Launch, Entry], threads: int, run_on_pool: int
    ) -> None:
        self._frame, self._entries, self._run_on_pool = Frame(graph), entries, run_on_pool
        self._arrays: list[Array] = []
        self._places = {buffer: ArgumentRow(slot, 0) for buffer, slot in self._frame.buffers.items()}
        self._places |= {b: ArgumentRow(self._frame.workspace, offset) for b, offset in graph.workspace}
        widths = [min(threads, _width(wave)) for wave in graph.waves]
        self._scratch = sym.round_up(graph.workspace_bytes, LINE)
        plans = list(map(_plan_scratch, graph.waves, widths))
        self._counters = self._scratch + max((plan.nbytes for plan in plans), default=0)
        self.workspace_bytes = self._reserved = self._counters
        self.waves = list(map(self._wave, graph.waves, widths, plans))

    def table(self, rows: Iterable[int | tuple[int, ...]]) -> int:
        return self._keep(np.array(list(rows), I64))

    def constant(self, buffer: Buffer) -> int:
        return self._place(buffer).offset

    def _reserve(self, size: int) -> int:
        """The offset of whole cache lines among the counters of one wave."""
        offset = self._reserved
        self._reserved += sym.round_up(size, LINE)
        self.workspace_bytes = max(self.workspace_bytes, self._reserved)
        return offset

    def _keep(self, array: Array) -> int:
        self._arrays.append(array)
        return int(array.ctypes.data)

    def _place(self, buffer: Buffer) -> ArgumentRow[int]:
        if buffer not in self._places:
            assert buffer.data is not None, f"{buffer.name} has no memory"
            self._places[buffer] = ArgumentRow(NO_SLOT, self._keep(_aligned(buffer.data)))
        return self._places[buffer]

    def _wave(self, wave: Wave, threads: int, scratch: ScratchPlan) -> int:
        extras = self._frame.extras(wave)
        self._reserved = self._counters
        self._reserve(LINE if threads > 1 else 0)
        waits = [[self._wait(wave, each, wait) for wait in each.waits if threads > 1] for each in wave.body]
        counted = {wait.launch for rows in waits for wait in rows}
        flagged = {wait.launch for rows in waits for wait in rows if wait.ranges}
        launches, earlier_tasks = [], 0
        for number, launch in enumerate(wave.body):
            call, entry, most_tasks = launch.call, self._entries[launch], sym.most(launch.task.size)
            row = LaunchRow(
                caller=entry.caller,
                block=entry.block,
                arguments=self.table(
                    self._argument(word, extras) for word in (*call.arguments, *call.scalars)
                ),
                cycles=_amount(launch.cycles, extras),
                tiles=_amount(call.tiles, extras),
                grain=_amount(launch.grain, extras),
                tasks=_amount(launch.task.size, extras),
                earlier_tasks=earlier_tasks,
                earlier_errors=entry.earlier_errors,
                waits=self.table(waits[number]),
                wait_count=len(waits[number]),
                scratch=self._scratch + scratch.apart.get(launch, 0),
                scratch_step=0 if launch in scratch.apart else scratch.step,
                shares=self._reserve(LINE * threads) if threads > 1 else 0,
                finished=self._reserve(LINE) if number in counted else 0,
                flags=self._reserve(WORD * most_tasks) if number in flagged else 0,
            )
            launches.append(row)
            earlier_tasks += most_tasks
        return self.table(
            WaveRow(
                launches=self.table(launches),
                launch_count=len(launches),
                cycles=_amount(wave.cycles, extras),
                surplus=_amount(wave.surplus, extras),
                threads=threads,
                run_on_pool=self._run_on_pool,
                workspace_slot=self._frame.workspace,
                counters=self._counters,
                counter_bytes=self._reserved - self._counters,
            )
        )

    def _argument(self, word: Buffer | Int, extras: Mapping[Buffer | Int, int]) -> ArgumentRow[int]:
        if word in extras:
            return ArgumentRow(extras[word], 0)
        return self._place(word) if isinstance(word, Buffer) else ArgumentRow(NO_SLOT, sym.static(word))

    def _wait(self, wave: Wave, launch: Launch, wait: Wait) -> WaitRow[int]:
        if (wait.start, wait.stop) == (0, wave.body[wait.launch].task.size):
            return WaitRow(wait.launch, 0)
        # A launch has a few dozen tasks for each core at most, so its formulas are worth working out now.
        tasks = np.arange(sym.most(launch.task.size))
        ranges = np.empty((len(tasks), 2), I64)
        ranges[:, 0], ranges[:, 1] = (
            interpreter.integer(end, {launch.task: tasks}) for end in (wait.start, wait.stop)
        )
        return WaitRow(wait.launch, self._keep(ranges))


def _amount(value: Int, extras: Mapping[Buffer | Int, int]) -> int:
    return max(value, 0) if isinstance(value, int) else ~extras[value]


def _width(wave: Wave) -> int:
    """The most threads that can have a use."""
    return max((sym.most(launch.task.size) for launch in wave.body if wave.may_share), default=1)


def _plan_scratch(wave: Wave, threads: int) -> ScratchPlan:
    """A lone task, such as a scan of a whole array, may need more than every thread could be given."""
    needs = {launch: sym.round_up(launch.call.block.scratch_bytes, LINE) for launch in wave.body}
    lone = [each for each, need in needs.items() if need > LARGE_SCRATCH and sym.most(each.task.size) <= 1]
    lone = lone if len(lone) < threads else []
    step = max((need for launch, need in needs.items() if launch not in lone), default=0)
    *offsets, nbytes = itertools.accumulate((needs[launch] for launch in lone), initial=step * threads)
    return ScratchPlan(step, dict(zip(lone, offsets, strict=True)), nbytes)


def _aligned(data: Array) -> Array:
    """A large array isn't worth a second copy, and may be a file of which only a few rows are read."""
    is_near_enough = data.flags.aligned if data.nbytes > LARGEST_COPY else data.ctypes.data % LINE == 0
    if data.flags.c_contiguous and is_near_enough:
        return data
    room = np.empty(data.nbytes + LINE, U8)
    copy = np.ndarray(data.shape, data.dtype, room, -room.ctypes.data % LINE)
    copy[...] = data
    return copy
