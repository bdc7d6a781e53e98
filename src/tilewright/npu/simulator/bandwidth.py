"""What all cores share on the way to global memory: L2, and behind it the DRAM's bandwidth."""

import functools
import weakref
from collections import defaultdict

import numpy as np

from tilewright.ir.dtypes import Array
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.global_memory import Allocation, Tensor
from tilewright.npu.simulator.history import Strided

LINE_SHIFT = 9
LINE_BYTES = 1 << LINE_SHIFT
SLOT_CYCLES = 128
PREFETCHED_LINES = 256
PREFETCH_SHARE = 0.25
NEVER = -(1 << 62)


class _Dram:
    """A calendar of short slots of time, each of which can carry only so many bytes."""

    def __init__(self, bytes_per_cycle: float) -> None:
        self.rate, self._room = bytes_per_cycle, bytes_per_cycle * SLOT_CYCLES
        self._booked: defaultdict[int, float] = defaultdict(float)
        self._full_until: dict[int, int] = {}

    def book(self, time: float, size: float) -> float:
        """When a transfer that may start at `time` has had its share."""
        slot, passed = int(time // SLOT_CYCLES), []
        while True:
            if slot in self._full_until:
                passed.append(slot)
                slot = self._full_until[slot]
            elif (size := size + self._booked[slot] - self._room) > 0:
                self._full_until[slot] = slot + 1
            else:
                break
        self._booked[slot] = self._room + size
        self._full_until.update(dict.fromkeys(passed, slot))
        return slot * SLOT_CYCLES + self._booked[slot] / self.rate


class _Lines:
    """For each line of an allocation: how many bytes L2 had taken in at its last use, and when it arrived."""

    def __init__(self, size: int) -> None:
        self.used = np.full(size // LINE_BYTES + 1, NEVER)
        self.arrival = np.zeros(len(self.used))
        self.prefetched = np.zeros(len(self.used), np.bool_)
        self.last_arrival = 0.0


@functools.lru_cache(maxsize=4096)
def _lines_touched(first: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Array:
    """The lines of an access that starts at byte `first` of line 0."""
    dimensions = sorted(((s, n) for s, n in zip(strides, shape, strict=True) if n > 1 and s), reverse=True)
    run = itemsize
    while dimensions and dimensions[-1][0] <= run:
        stride, count = dimensions.pop()
        run += stride * (count - 1)
    offsets = np.append(np.arange(0, run, LINE_BYTES), run - 1) + first
    for stride, count in dimensions:
        offsets = np.add.outer(np.arange(count) * stride, offsets)
    return np.unique(offsets >> LINE_SHIFT)


class SharedMemory:
    """L2 starts empty. It keeps a line until its own size in other lines has come in since the last use."""

    def __init__(self, machine: Ascend) -> None:
        self._costs, self._capacity = machine.costs, machine.shared.size
        self._dram = _Dram(machine.dram_bytes_per_second / machine.hertz)
        self._lines: weakref.WeakKeyDictionary[Allocation, _Lines] = weakref.WeakKeyDictionary()
        self._taken_in = 0
        self.read_bytes = self.written_bytes = 0

    def _lines_of(self, allocation: Allocation) -> _Lines:
        return self._lines.get(allocation) or self._lines.setdefault(allocation, _Lines(allocation.size))

    def _take(self, lines: _Lines, touched: Array, keeps: bool) -> Array:
        """Which of the lines L2 lacked."""
        missed: Array = touched[lines.used[touched] < self._taken_in - self._capacity]
        if keeps:
            self._taken_in += len(missed) * LINE_BYTES
            lines.used[touched] = self._taken_in
        return missed

    def transfer(
        self,
        tensor: Tensor,
        where: Strided,
        writes: bool,
        keeps: bool,
        start: float,
        cycles: float,
    ) -> tuple[float, float]:
        """When the pipe is free again, and when the data is there, for a copy that takes `cycles` in L2."""
        costs, lines, (first, shape, strides) = self._costs, self._lines_of(tensor.allocation), where
        pattern = _lines_touched(first % LINE_BYTES, shape, strides, tensor.buffer.dtype.itemsize)
        touched = pattern + (first >> LINE_SHIFT)
        missed = self._take(lines, touched, keeps)
        end = start + cycles
        if writes and keeps:
            # A full L2 must sooner or later write back as much as it is given.
            if len(missed) and self._taken_in > self._capacity:
                end = max(end, self._write(len(missed), start))
            return end, end + costs.l2_latency_cycles
        if writes:
            end = max(end, self._write(len(touched), start))
            return end, end + costs.dram_latency_cycles
        if start < lines.last_arrival:
            # Lines on their way are waited for, unless a prefetch has yet to get to them.
            arrivals = lines.arrival[touched]
            late = lines.prefetched[touched] & (arrivals > end)
            end = max(end, float(arrivals[~late].max(initial=0)))
            missed = np.union1d(missed, touched[late]) if late.any() else missed
        if not len(missed):
            return end, end + costs.l2_latency_cycles
        end = max(end, self._fetch(lines, missed, start, prefetched=False))
        return end, end + costs.dram_latency_cycles

    def _write(self, count: int, time: float) -> float:
        self.written_bytes += count * LINE_BYTES
        return self._dram.book(time, count * LINE_BYTES)

    def _fetch(self, lines: _Lines, missed: Array, time: float, prefetched: bool) -> float:
        self.read_bytes += len(missed) * LINE_BYTES
        arrival = self._dram.book(time, len(missed) * LINE_BYTES)
        lines.arrival[missed], lines.prefetched[missed] = arrival, prefetched
        lines.last_arrival = max(lines.last_arrival, arrival)
        return arrival

    def prefetch(self, tensor: Tensor, time: float) -> None:
        """Fetches it in order, up to half of L2, and leaves most of the DRAM's time to the cores."""
        lines = self._lines_of(tensor.allocation)
        stop = -(-min(tensor.stop, tensor.start + self._capacity // 2) // LINE_BYTES)
        for first in range(tensor.start // LINE_BYTES, stop, PREFETCHED_LINES):
            missed = self._take(lines, np.arange(first, min(first + PREFETCHED_LINES, stop)), keeps=True)
            if len(missed):
                paced = time + len(missed) * LINE_BYTES / (self._dram.rate * PREFETCH_SHARE)
                time = max(paced, self._fetch(lines, missed, time, prefetched=True))
