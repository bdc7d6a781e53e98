"""Places buffers in one arena, so that those which never live at the same time share memory."""

import bisect
import heapq
from collections.abc import Sequence

from tilewright.ir.buffers import Buffer
from tilewright.ir.symbolic import round_up


def plan(lives: Sequence[tuple[Buffer, int, int]], alignment: int) -> tuple[tuple[Buffer, int], ...]:
    """A byte offset for each (buffer, first, last), which lives from step `first` through step `last`."""
    arena = Arena()
    offsets = {}
    sizes = {buffer: round_up(buffer.nbytes, alignment) for buffer, _, _ in lives}
    living: list[tuple[int, int, int]] = []
    for buffer, first, last in sorted(lives, key=lambda life: (life[1], -sizes[life[0]])):
        while living and living[0][0] < first:
            _, start, stop = heapq.heappop(living)
            arena.release(start, stop)
        if size := sizes[buffer]:
            offsets[buffer] = start = arena.take(size)
            heapq.heappush(living, (last, start, start + size))
    return tuple((buffer, offsets.get(buffer, 0)) for buffer, _, _ in lives)


class Arena:
    """A best-fit allocator. Everything from `_top` on is free, and so are the holes below it."""

    def __init__(self) -> None:
        self._top = 0
        self._by_size: list[tuple[int, int]] = []
        self._stop_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        place = bisect.bisect_left(self._by_size, (size, 0))
        if place == len(self._by_size):
            self._top += size
            return self._top - size
        _, start = self._by_size[place]
        stop = self._remove_hole(start)
        if start + size < stop:
            self.release(start + size, stop)
        return start

    def release(self, start: int, stop: int) -> None:
        if start in self._start_of:
            start = self._start_of[start]
            self._remove_hole(start)
        if stop in self._stop_of:
            stop = self._remove_hole(stop)
        if stop == self._top:
            self._top = start
        else:
            self._stop_of[start], self._start_of[stop] = stop, start
            bisect.insort(self._by_size, (stop - start, start))

    def _remove_hole(self, start: int) -> int:
        """Forgets the hole at `start`, and gives its end."""
        stop = self._stop_of.pop(start)
        del self._start_of[stop], self._by_size[bisect.bisect_left(self._by_size, (stop - start, start))]
        return stop
