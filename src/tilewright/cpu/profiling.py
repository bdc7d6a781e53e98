"""Measures a call on the CPU, task by task."""

import time
from collections.abc import Callable
from typing import Any

from tilewright.backend import Native
from tilewright.cpu.launcher import hosted
from tilewright.cpu.runtime.threads import thread_count
from tilewright.cpu.runtime.timing import Log, Record
from tilewright.ir.levels import TaskGraph
from tilewright.machine import Machine
from tilewright.profiles import CUT_SHORT, Profile, Timing, block_times, titles
from tilewright.profiles.collectives import network_tracks
from tilewright.steps import Plan
from tilewright.transport.flights import Passage, logged


class CpuTimer:
    """`load` gives the program's code, with every task going through the log."""

    def __init__(self, tasks: TaskGraph, machine: Machine, plan: Plan, load: Callable[[Log], Native]) -> None:
        self._tasks, self._machine, self._plan, self._threads = tasks, machine, plan, thread_count()
        self._log = Log(len(tasks.launches))
        self._run = hosted(plan, load(self._log))

    def __call__(self, call: tuple[Any, ...]) -> Timing:
        with logged() as passages:
            start = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
            try:
                self._run(call)
            finally:
                end = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
                record = self._log.take(start)
        return Timing((end - start) / 1e9, lambda: self._profile(call, record, passages, end))

    def _profile(self, call: tuple[Any, ...], record: Record, passages: list[Passage], end: int) -> Profile:
        tasks, threads, ticks = self._tasks, self._threads, end - record.start
        sizes = dict(zip(self._plan.sizes, call[len(self._plan.inputs) :], strict=True))
        return Profile(
            tasks.signature.name,
            self._machine.name,
            simulated=False,
            ticks=ticks,
            ticks_per_second=1e9,
            use={f"{threads} thread{'s' * (threads > 1)}": record.busy / (threads * max(ticks, 1))},
            bytes_moved={},
            timeline=record.timeline(titles(tasks)) | network_tracks(passages, record.start),
            blocks=block_times(tasks, sizes, record.tallies(threads, end)),
            note="" if record.is_whole else CUT_SHORT,
        )
