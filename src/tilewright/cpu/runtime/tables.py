"""A task graph as tables of int64, so that no control code is compiled for each program.

Each kind of row is declared once: with ints in it to be written here, and with generated values
in it when `read` loads it. A call's workspace holds the intermediates, then the threads' counters,
and then each thread's scratch.
"""

import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tilewright.cpu.llvm.builder import POINTER, Operand, Value
from tilewright.ir import interpreter
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64, U8, Array
from tilewright.ir.levels import Block, Launch, TaskGraph, Wait

LINE = 64
WORD = I64.itemsize
NO_SLOT = -1

Word = TypeVar("Word", int, Value)
Row = TypeVar("Row")


class ProgramRow(NamedTuple, Generic[Word]):
    """`counters` and `scratch` are offsets into the workspace. The first counter holds the failure."""

    launches: Word
    launch_count: Word
    threads: Word
    workspace_slot: Word
    counters: Word
    scratch: Word
    scratch_bytes: Word


class LaunchRow(NamedTuple, Generic[Word]):
    """`caller` calls `block` on `arguments`. Tasks and errors are numbered through the whole program.

    The last three are offsets into the workspace: a line for each thread's share of the tasks, a line
    that counts finished tasks, and a word for each task. The last two are 0 if nothing waits for them.
    """

    caller: Word
    block: Word
    arguments: Word
    tiles: Word
    grain: Word
    tasks: Word
    earlier_tasks: Word
    earlier_errors: Word
    waits: Word
    wait_count: Word
    shares: Word
    finished: Word
    flags: Word


class ArgumentRow(NamedTuple, Generic[Word]):
    """A pointer: an entry of the frame plus `offset`, or with NO_SLOT the offset alone."""

    slot: Word
    offset: Word


class WaitRow(NamedTuple, Generic[Word]):
    """`ranges` has a RangeRow for each waiting task. The rest repeats the producer's LaunchRow."""

    ranges: Word
    tasks: Word
    finished: Word
    flags: Word


class RangeRow(NamedTuple, Generic[Word]):
    start: Word
    stop: Word


def read(kind: Callable[..., Row], table: Value, index: Operand = 0) -> Row:
    """Generates the loads of one row. LLVM drops those that go unused."""
    words = len(typing.get_type_hints(typing.get_origin(kind)))
    row = table.to(POINTER).at(table.code.value(index) * words, I64)
    return kind(*(row.at(word, I64).load(I64) for word in range(words)))


def workspace_of(program: ProgramRow[Value], frame: Value) -> Value:
    return frame.at(program.workspace_slot, POINTER).load(POINTER)


class Entry(NamedTuple):
    """How to run a block."""

    caller: int
    block: int
    earlier_errors: int


class Tables:
    """The tables of one program, at `address`. They and its constants stay there while this object lives."""

    def __init__(self, graph: TaskGraph, entries: Mapping[Block, Entry], threads: int) -> None:
        self.workspace_bytes = 0
        self._arrays: list[Array] = []
        self._threads = threads
        self._reserve(graph.workspace_bytes)
        passed = (*graph.signature.arguments, *graph.signature.results)
        self._places = {buffer: ArgumentRow(slot, 0) for slot, buffer in enumerate(passed)}
        self._places |= {buffer: ArgumentRow(len(passed), offset) for buffer, offset in graph.workspace}

        counters = self._reserve(LINE if threads > 1 else 0)
        awaited = {wait.launch for launch in graph.launches for wait in launch.waits}
        self._launches: list[LaunchRow[int]] = []
        for number, launch in enumerate(graph.launches):
            self._launches.append(self._launch(launch, entries[launch.call.block], number in awaited))

        scratch_bytes = sym.round_up(max((block.scratch_bytes for block in entries), default=0), LINE)
        scratch = self._reserve(scratch_bytes * threads)
        launches = self._table(self._launches)
        program = ProgramRow(
            launches, len(graph.launches), threads, len(passed), counters, scratch, scratch_bytes
        )
        self.address = self._table([program])

    def _reserve(self, size: int) -> int:
        """The offset of whole cache lines in the workspace."""
        offset = self.workspace_bytes
        self.workspace_bytes += sym.round_up(size, LINE)
        return offset

    def _keep(self, array: Array) -> int:
        self._arrays.append(array)
        return int(array.ctypes.data)

    def _table(self, rows: Iterable[tuple[int, ...]]) -> int:
        return self._keep(np.array(list(rows), I64))

    def _place(self, buffer: Buffer) -> ArgumentRow[int]:
        if buffer not in self._places:
            assert buffer.data is not None, f"{buffer.name} has no memory"
            self._places[buffer] = ArgumentRow(NO_SLOT, self._keep(_aligned(buffer.data)))
        return self._places[buffer]

    def _launch(self, launch: Launch, entry: Entry, awaited: bool) -> LaunchRow[int]:
        tasks, shared = sym.static(launch.task.size), self._threads > 1
        waits = [self._wait(launch, wait) for wait in launch.waits if shared]
        return LaunchRow(
            caller=entry.caller,
            block=entry.block,
            arguments=self._table(map(self._place, launch.call.arguments)),
            tiles=sym.static(launch.call.block.tiles),
            grain=launch.grain,
            tasks=tasks,
            earlier_tasks=sum(row.earlier_tasks + row.tasks for row in self._launches[-1:]),
            earlier_errors=entry.earlier_errors,
            waits=self._table(waits),
            wait_count=len(waits),
            shares=self._reserve(LINE * self._threads) if shared else 0,
            finished=self._reserve(LINE) if shared and awaited else 0,
            flags=self._reserve(WORD * tasks) if shared and awaited else 0,
        )

    def _wait(self, launch: Launch, wait: Wait) -> WaitRow[int]:
        # A launch has a few dozen tasks for each core at most, so its formulas are worth working out now.
        tasks = np.arange(sym.static(launch.task.size))
        ranges = np.empty((len(tasks), 2), I64)
        ranges[:, 0], ranges[:, 1] = (
            interpreter.integer(end, {launch.task: tasks}) for end in (wait.start, wait.stop)
        )
        producer = self._launches[wait.launch]
        return WaitRow(self._keep(ranges), producer.tasks, producer.finished, producer.flags)


def _aligned(data: Array) -> Array:
    if data.flags.c_contiguous and data.ctypes.data % LINE == 0:
        return data
    room = np.empty(data.nbytes + LINE, U8)
    copy = np.ndarray(data.shape, data.dtype, room, -room.ctypes.data % LINE)
    copy[...] = data
    return copy
