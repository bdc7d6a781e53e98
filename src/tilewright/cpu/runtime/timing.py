"""Times each task of a program that was loaded for a profile. Other programs never meet this code.

A launch's table names a routine that calls its block. Here that is `call_timed`, which notes the time around
the real one: in a log while that has room, and after that only in the launch's totals.
"""

import threading
from typing import Generic, NamedTuple

import numpy as np

from tilewright.cpu import machines
from tilewright.cpu.llvm.builder import POINTER, Module, Value
from tilewright.cpu.routines.unit import routine
from tilewright.cpu.runtime import linking
from tilewright.cpu.runtime.tables import Entry, Word, read
from tilewright.cpu.services.watching import nanoseconds
from tilewright.ir.dtypes import I64, Array
from tilewright.profiles import MOST_SPANS, TASKS, Span, Tally, Track, shared_out


class _Probe(NamedTuple, Generic[Word]):
    """Takes a block's place. `length` points to the number of tasks so far, and `totals` to a `_Totals`."""

    caller: Word
    block: Word
    launch: Word
    length: Word
    log: Word
    totals: Word


class _Task(NamedTuple, Generic[Word]):
    launch: Word
    thread: Word
    is_first: Word
    start: Word
    end: Word


class _Totals(NamedTuple, Generic[Word]):
    runs: Word
    tasks: Word
    busy: Word


def _define(module: Module, name: str) -> None:
    with module.function(name, I64, *[POINTER] * 5, I64, I64) as code:
        table, *rest = code.arguments
        probe, start = read(_Probe[Value], table), nanoseconds(code)
        status = code.call(probe.caller.to(POINTER), I64, probe.block.to(POINTER), *rest)
        end, is_first = nanoseconds(code), rest[-2].eq(0).to(I64)
        place = probe.length.to(POINTER).atomic_update("add", 1, "monotonic")
        with code.either(place < MOST_SPANS) as branches:
            with branches[0]:
                task = _Task(probe.launch, code.call("pthread_self", I64), is_first, start, end)
                for word, value in enumerate(task):
                    probe.log.to(POINTER).at(place * len(task) + word, I64).store(value)
            with branches[1]:
                for word, value in enumerate(_Totals(is_first, code.constant(1), end - start)):
                    probe.totals.to(POINTER).at(word, I64).atomic_update("add", value, "monotonic")
        code.ret(status)


CALL_TIMED = routine("call_timed", _define)


class Log:
    """Where the tasks of one program's `launches` write, for one call at a time."""

    def __init__(self, launches: int) -> None:
        self._caller = linking.load(CALL_TIMED, machines.host())
        self._count, self._tasks = np.zeros(1, I64), np.empty((MOST_SPANS, len(_Task._fields)), I64)
        self._totals = np.zeros((launches, len(_Totals._fields)), I64)
        self._probes = np.zeros((launches, len(_Probe._fields)), I64)

    def entry(self, launch: int, real: Entry) -> Entry:
        addresses = (array.ctypes.data for array in (self._count, self._tasks, self._totals[launch]))
        self._probes[launch] = _Probe(real.caller, real.block, launch, *addresses)
        return real._replace(caller=self._caller.address, block=self._probes[launch].ctypes.data)

    def take(self, start: int) -> "Record":
        """What the call that began at `start` has noted. The log is then ready for the next."""
        record = Record(
            self._tasks[: self._count[0]].copy(), self._totals.copy(), start, threading.get_ident()
        )
        self._count[:] = self._totals[:] = 0
        return record


class Record(NamedTuple):
    """One call's rows of `_Task`, and each launch's `_Totals` of the tasks that came after those."""

    tasks: Array
    later: Array
    start: int
    caller: int

    @property
    def is_whole(self) -> bool:
        return not self.later.any()

    @property
    def busy(self) -> int:
        """The nanoseconds of all tasks together."""
        tasks, later = _Task(*self.tasks.T), _Totals(*self.later.T)
        return int((tasks.end - tasks.start).sum() + later.busy.sum())

    def tallies(self, threads: int, end: int) -> list[Tally]:
        tasks, later = _Task(*self.tasks.T), _Totals(*self.later.T)
        shares = shared_out(tasks.start - self.start, tasks.end - self.start)
        runs, count, busy, time = (
            np.bincount(tasks.launch, each, len(self.later))
            for each in (tasks.is_first, None, tasks.end - tasks.start, shares)
        )
        # Later tasks overlap as their launch's logged ones did, or else as far as they could.
        widest = np.clip(later.tasks / np.maximum(later.runs, 1), 1, threads)
        rest = later.busy * np.where(busy > 0, time / np.maximum(busy, 1), 1 / widest)
        time = time + rest * min(1, (end - self.start - time.sum()) / max(rest.sum(), 1))
        return [
            Tally((n,), float(time[n]) / 1e9, int(runs[n] + later.runs[n]), int(count[n] + later.tasks[n]))
            for n in range(len(time))
        ]

    def timeline(self, titles: list[str]) -> dict[Track, list[Span]]:
        """The calling thread is number 0."""
        spans: dict[int, list[Span]] = {self.caller: []}
        for task in map(_Task[int]._make, self.tasks.tolist()):
            span = titles[task.launch], task.start - self.start, task.end - self.start
            spans.setdefault(task.thread, []).append(span)
        return {Track(f"thread {number}", TASKS): own for number, own in enumerate(spans.values())}
