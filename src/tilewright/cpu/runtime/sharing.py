"""Generates the code by which several threads share one wave's tasks.

Every thread goes through the launches in order. It drains its own share of a launch's tasks from the
front, so that it meets the same data from call to call, and then the others' shares from the back.
It moves on once all are claimed, so whatever a task waits for is already running or finished, and
any one thread would complete the wave by itself.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.routines.unit import Unit, routine
from tilewright.cpu.runtime.sequential import run_tiles
from tilewright.cpu.runtime.spinning import spin_until
from tilewright.cpu.runtime.tables import (
    LINE,
    LaunchRow,
    RangeRow,
    WaitRow,
    WaveRow,
    read,
    read_launch,
    workspace_of,
)
from tilewright.cpu.services.watching import Watch
from tilewright.ir.dtypes import BOOL, I32, I64, U8
from tilewright.machine import Machine

# A share's counter holds two numbers: tasks taken from the back above, and from the front below.
# The verdict holds the failed task's rank, its distance from TASK_LIMIT, above, and its status below.
HALF = 32
LOWER_HALF = (1 << HALF) - 1
TASK_LIMIT = (1 << HALF - 1) - 1


def _verdict(wave: WaveRow[Value], frame: Value) -> Value:
    return workspace_of(wave, frame).at(wave.counters)


def reset(wave: WaveRow[Value], frame: Value) -> None:
    """Readies the counters for a run."""
    code = frame.code
    zero, volatile = code.constant(0, U8), code.constant(False, BOOL)
    code.call("llvm.memset.p0.i64", None, _verdict(wave, frame), zero, wave.counter_bytes, volatile)


def width(wave: WaveRow[Value], frame: Value) -> Value:
    """How many threads have a use in this run."""
    code, tasks = frame.code, frame.code.variable(1)
    with code.count(0, wave.launch_count) as number:
        tasks.value = code.intrinsic("smax", tasks.value, read_launch(wave, number, frame).tasks)
    return code.intrinsic("smin", tasks.value, wave.threads)


def outcome(wave: WaveRow[Value], frame: Value) -> Value:
    """0, or the status of the first task in program order that failed."""
    return _verdict(wave, frame).atomic_load().to(I32).to(I64)


def _count(taken: Value) -> Value:
    return (taken & LOWER_HALF) + (taken >> HALF)


class _Thread:
    """One thread's pass through a wave."""

    def __init__(self, code: Function, machine: Machine) -> None:
        self._code, self._machine = code, machine
        table, self._frame, watch, self._number, self._threads = code.arguments
        self._wave, self._watch = read(WaveRow[Value], table), Watch(watch)
        self._workspace = workspace_of(self._wave, self._frame)

    def run(self) -> None:
        code = self._code
        self._watch.verdict.store(_verdict(self._wave, self._frame))
        with code.count(0, self._wave.launch_count) as number:
            launch, finished = read_launch(self._wave, number, self._frame), code.variable(0)
            with self._claims(launch) as task:
                self._wait(launch, task)
                self._run_unless_failed(launch, task)
                finished.value += 1
                # An exchange also drains streaming stores, which a plain release would not.
                with code.when(launch.flags.ne(0)):
                    self._workspace.at(launch.flags).at(task, I64).atomic_update("xchg", 1)
            with code.when(launch.finished.ne(0) & (finished.value > 0)):
                self._workspace.at(launch.finished).atomic_update("add", finished.value)

    @contextmanager
    def _claims(self, launch: LaunchRow[Value]) -> Iterator[Value]:
        """A loop over the tasks that this thread wins."""
        code, threads = self._code, self._threads
        with code.count(0, threads) as distance:
            owner, own = (self._number + distance) % threads, distance.eq(0)
            start, stop = ((launch.tasks * edge + threads - 1) // threads for edge in (owner, owner + 1))
            counter = self._workspace.at(launch.shares + owner * LINE)

            with code.forever() as loop:
                # Looking first leaves the line of a drained share unwritten.
                loop.break_if(_count(counter.atomic_load("monotonic")) >= stop - start)
                taken = counter.atomic_update("add", own.select(1, 1 << HALF), "monotonic")
                loop.break_if(_count(taken) >= stop - start)
                yield own.select(start + (taken & LOWER_HALF), stop - 1 - (taken >> HALF))

    def _wait(self, launch: LaunchRow[Value], task: Value) -> None:
        code = self._code
        with code.count(0, launch.wait_count) as number:
            wait = read(WaitRow[Value], launch.waits, number)
            producer = read_launch(self._wave, wait.launch, self._frame)
            finished = self._workspace.at(producer.finished)
            with (
                code.when(finished.atomic_load() < producer.tasks),
                code.either(wait.ranges.eq(0)) as branches,
            ):
                with branches[0]:
                    self._spin_until(lambda: finished.atomic_load() >= producer.tasks)
                with branches[1], code.count(*read(RangeRow[Value], wait.ranges, task)) as other:
                    flag = self._workspace.at(producer.flags).at(other, I64)
                    self._spin_until(lambda: flag.atomic_load().ne(0))

    def _spin_until(self, ready: Callable[[], Value]) -> None:
        spin_until(self._code, self._machine, ready, self._watch.poll)

    def _run_unless_failed(self, launch: LaunchRow[Value], task: Value) -> None:
        """Only tasks after a failed one are skipped or stopped, so the first failure is always found."""
        code, wave, watch = self._code, self._wave, self._watch
        verdict, rank = _verdict(wave, self._frame), (TASK_LIMIT - launch.earlier_tasks - task) << HALF
        with code.when(verdict.atomic_load() < rank, likely=True):
            watch.rank.store(rank)
            scratch = self._workspace.at(launch.scratch + self._number * launch.scratch_step)
            first = task * launch.grain
            stop = first + code.intrinsic("smin", launch.grain, launch.tiles - first)
            status = run_tiles(launch, first, stop, self._frame, scratch, watch.address)
            with code.when(status.ne(0), likely=False):
                verdict.atomic_update("max", rank | (status & LOWER_HALF))


def _define_take_part(machine: Machine, module: Module, name: str) -> None:
    with module.function(name, None, POINTER, POINTER, POINTER, I64, I64) as code:
        _Thread(code, machine).run()


def take_part(machine: Machine) -> Unit:
    """`void take_part(wave, frame, watch, thread, threads)`, which returns once every task is claimed."""
    return routine("take_part", functools.partial(_define_take_part, machine))
