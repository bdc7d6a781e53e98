"""Runs a program over and over, for profiles and for tuning, and leaves the user's arrays as they are."""

import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilewright import hosting
from tilewright.backend import Compiled, Timer
from tilewright.devices import DeviceView, view_of
from tilewright.ir.dtypes import Array
from tilewright.ir.statements import HostCall, walk
from tilewright.profiles import Timing
from tilewright.steps import Input, Plan

# This share of the time goes to warming caches, clocks and threads.
WARMING = 0.2
MOST_RUNS = 201
# All ranks must make the same calls, so their number can't follow a clock.
COLLECTIVE_RUNS = 5
_PAGE = 4096


class Trials:
    """`call` is what a `Hosted` takes. Each run gets fresh copies of the arrays that the program writes."""

    def __init__(self, compiled: Compiled, plan: Plan, call: tuple[Any, ...]) -> None:
        self._is_simulated = compiled.is_simulated
        self.is_collective = any(isinstance(statement, HostCall) for statement in walk(compiled.tasks.body))
        self._started = weakref.WeakSet[Timer]()
        self._restorers: list[Callable[[], object]] = []
        self.written: list[Any] = []
        """The copies, as the latest run left them."""
        values, written = list(call), dict(compiled.graph.outputs)
        for place, (source, buffer) in enumerate(zip(plan.inputs, compiled.graph.arguments, strict=True)):
            if buffer in written:
                copy = self._on_device if isinstance(call[place], DeviceView) else self._on_host
                values[place] = copy(call[place], hosting.argument(call[place], source, buffer), source)
        self._call = tuple(values)

    def fresh(self) -> tuple[Any, ...]:
        for restore in self._restorers:
            restore()
        return self._call

    def typical(self, timer: Timer, seconds: float) -> Timing:
        """The median of the warm runs that fit in about `seconds`. A simulation needs only one."""
        if self._is_simulated:
            return timer(self.fresh())
        if timer not in self._started:
            self._started.add(timer)
            timer(self.fresh())
        if self.is_collective:
            runs = [timer(self.fresh()) for _ in range(COLLECTIVE_RUNS)]
        else:
            start, runs = time.perf_counter(), []
            while not runs or (time.perf_counter() < start + seconds and len(runs) < MOST_RUNS):
                run = timer(self.fresh())
                if time.perf_counter() > start + WARMING * seconds:
                    runs.append(run)
        return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]

    def _on_host(self, value: Array, whole: Array, source: Input) -> Array:
        """The copy keeps the strides, and the place within a page, as both can affect the time."""
        low, high = byte_bounds(whole)
        room = np.empty(high - low + _PAGE, np.uint8)
        first = (low - room.ctypes.data) % _PAGE + whole.ctypes.data - low
        copy = np.ndarray(whole.shape, whole.dtype, room, first, whole.strides)
        self._restorers.append(lambda: np.copyto(copy, whole))
        self.written.append(copy)
        return np.ndarray(value.shape, value.dtype, room, first - source.offset, value.strides)

    def _on_device(self, value: Any, whole: Array, source: Input) -> DeviceView:
        tensor, storage = value.tensor, value.tensor.untyped_storage()
        low, high = byte_bounds(whole)
        if whole.size and not storage.data_ptr() <= low <= high <= storage.data_ptr() + storage.nbytes():
            raise ValueError(
                "the tensors that overlap must be views of one tensor, so that they can be copied"
            )
        room = storage.clone()
        self._restorers.append(lambda: room.copy_(storage))
        first = (whole.ctypes.data - storage.data_ptr()) // whole.itemsize if whole.size else 0
        steps = [stride // whole.itemsize for stride in whole.strides]
        self.written.append(tensor.new_empty(0).set_(room, first, whole.shape, steps))
        return view_of(tensor.new_empty(0).set_(room, tensor.storage_offset(), tensor.shape, tensor.stride()))
