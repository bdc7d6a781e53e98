"""Generates the code by which several threads share one call's tasks.

Every thread goes through the launches in order. It drains its own share of a launch's tasks from the
front, so that it meets the same data from call to call, and then the others' shares from the back.
It moves on once all are claimed, so whatever a task waits for is already running or finished, and
any one thread would complete the program by itself.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.runtime.linking import Routine
from tilewright.cpu.runtime.sequential import run_task
from tilewright.cpu.runtime.spinning import spin_until
from tilewright.cpu.runtime.tables import LINE, LaunchRow, ProgramRow, RangeRow, WaitRow, read, workspace_of
from tilewright.ir.dtypes import BOOL, I64, U8
from tilewright.machine import Machine

# A share's counter holds two numbers: tasks taken from the back above, and from the front below.
# The failure holds the failed task's distance from TASK_LIMIT above, and its error below.
HALF = 32
LOWER_HALF = (1 << HALF) - 1
TASK_LIMIT = (1 << HALF - 1) - 1


def reset(program: ProgramRow[Value], frame: Value) -> None:
    """Readies the counters for a call."""
    code, counters = frame.code, workspace_of(program, frame).at(program.counters)
    size = program.scratch - program.counters
    code.call("llvm.memset.p0.i64", None, counters, code.constant(0, U8), size, code.constant(False, BOOL))


def outcome(program: ProgramRow[Value], frame: Value) -> Value:
    """0, or the error of the first task in program order that failed."""
    return workspace_of(program, frame).at(program.counters).atomic_load() & LOWER_HALF


def _count(taken: Value) -> Value:
    return (taken & LOWER_HALF) + (taken >> HALF)


class _Thread:
    """One thread's pass through a program."""

    def __init__(self, code: Function, machine: Machine) -> None:
        self._code, self._machine = code, machine
        table, self._frame, self._number = code.arguments
        self._program = read(ProgramRow[Value], table)
        self._workspace = workspace_of(self._program, self._frame)

    def run(self) -> None:
        code = self._code
        with code.count(0, self._program.launch_count) as number:
            launch = read(LaunchRow[Value], self._program.launches, number)
            awaited, finished = launch.finished.ne(0), code.variable(0)
            with self._claims(launch) as task:
                self._wait(launch, task)
                self._run_unless_failed(launch, task)
                finished.value += 1
                # An exchange also drains streaming stores, which a plain release would not.
                with code.when(awaited):
                    self._workspace.at(launch.flags).at(task, I64).atomic_update("xchg", 1)
            with code.when(awaited & (finished.value > 0)):
                self._workspace.at(launch.finished).atomic_update("add", finished.value)

    @contextmanager
    def _claims(self, launch: LaunchRow[Value]) -> Iterator[Value]:
        """A loop over the tasks that this thread wins."""
        code, threads = self._code, self._program.threads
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
            with code.when(self._workspace.at(wait.finished).atomic_load() < wait.tasks):
                producers = read(RangeRow[Value], wait.ranges, task)
                with code.count(producers.start, producers.stop) as producer:
                    flag = self._workspace.at(wait.flags).at(producer, I64)
                    spin_until(code, self._machine, lambda: flag.atomic_load().ne(0))

    def _run_unless_failed(self, launch: LaunchRow[Value], task: Value) -> None:
        """Only tasks after a failed one are skipped, so the first failure is always found."""
        code, program = self._code, self._program
        failure = self._workspace.at(program.counters)
        priority = (TASK_LIMIT - launch.earlier_tasks - task) << HALF
        with code.when(failure.atomic_load() < priority, likely=True):
            scratch = self._workspace.at(program.scratch + self._number * program.scratch_bytes)
            error = run_task(launch, task, self._frame, scratch)
            with code.when(error.ne(0), likely=False):
                failure.atomic_update("max", priority | error)


def _define_take_part(machine: Machine, module: Module, name: str) -> None:
    with module.function(name, None, POINTER, POINTER, I64) as code:
        _Thread(code, machine).run()


def take_part(machine: Machine) -> Routine:
    """`void take_part(program, frame, thread)`, which returns once every task has been claimed."""
    return Routine("take_part", functools.partial(_define_take_part, machine))
