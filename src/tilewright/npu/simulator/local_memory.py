"""One of a core's own memories: its bytes, the tile that each belongs to, and the accesses still under way.

The cube's memories hold tiles row by row. Hardware stores them as small squares, which no program can see.
"""

import functools
from typing import NamedTuple

import numpy as np

from tilewright.ir.dtypes import Array, DType
from tilewright.ir.interpreter import POISON
from tilewright.npu.isa import Tile, Window
from tilewright.npu.simulator.faults import SimulationError, cited
from tilewright.npu.simulator.ordering import Access, Clock


class Footprint(NamedTuple):
    """`rows` runs of `run` bytes, `pitch` apart, that lie from `start` up to `stop`."""

    start: int
    stop: int
    rows: int
    run: int
    pitch: int

    def overlaps(self, other: "Footprint") -> bool:
        return self.start < other.stop and other.start < self.stop and _share_a_byte(self, other)


@functools.lru_cache(maxsize=1 << 16)
def _share_a_byte(a: Footprint, b: Footprint) -> bool:
    a, b = (a, b) if a.rows <= b.rows else (b, a)
    for start in range(a.start - b.start, a.stop - b.start, a.pitch):
        # The first run of b that ends after this one starts.
        row = max(0, (start - b.run) // b.pitch + 1)
        if row < b.rows and row * b.pitch < start + a.run:
            return True
    return False


class LocalMemory:
    def __init__(self, size: int, self_ordered: bool) -> None:
        """Unless it is `self_ordered`, even the vector pipe's own accesses need a barrier between them."""
        self._bytes = np.full(size, POISON, np.uint8)
        self._self_ordered = self_ordered
        self._owners = np.zeros(size, np.uint16)
        self._views: dict[tuple[Footprint, DType], tuple[Array, Array]] = {}
        self._tags: dict[int, int] = {}
        self._writers: dict[int, Access] = {}
        # By lane and by whether they write, oldest first.
        self._accesses: dict[tuple[int, bool], dict[Footprint, Access]] = {}

    def _views_of(self, where: Footprint, dtype: DType) -> tuple[Array, Array]:
        """Its elements, and the owners of its bytes."""
        if not (views := self._views.get((where, dtype))):
            start, _, rows, run, pitch = where
            views = self._views[where, dtype] = (
                np.ndarray((rows, run // dtype.itemsize), dtype, self._bytes, start, (pitch, dtype.itemsize)),
                np.ndarray((rows, run), np.uint16, self._owners, 2 * start, (2 * pitch, 2)),
            )
        return views

    def touch(
        self, window: Window, where: Footprint, writes: bool, access: Access | None, clock: Clock
    ) -> Array:
        """Its elements. An `access` is first checked against the earlier ones."""
        elements, owners = self._views_of(where, window.dtype)
        if access:
            self._check_order(where, writes, access, clock)
            if writes:
                tag = self._tags.setdefault(window.tile.serial, len(self._tags) + 1)
                owners.fill(tag)
                self._writers[tag] = access
            else:
                self._check_owner(owners, window.tile)
        return elements

    def _check_owner(self, owners: Array, tile: Tile) -> None:
        tag = self._tags.get(tile.serial, -1)
        if tag < 0 or np.count_nonzero(owners != tag):
            other = int(owners[owners != max(tag, 0)].max(initial=0))
            if other and tag > 0:
                last = cited(self._writers[other].statement)
                raise SimulationError("overwritten tile", f"{tile.name} has bytes from the target of {last}")
            raise SimulationError("unwritten read", f"nothing has written all that it reads of {tile.name}")

    def _check_order(self, where: Footprint, writes: bool, access: Access, clock: Clock) -> None:
        in_order = self._self_ordered or access.pipe != "V"
        for (lane, wrote), earlier in self._accesses.items():
            if not (writes or wrote) or ((own := lane == access.lane) and in_order):
                continue
            ended = clock[lane]
            for footprint, other in reversed(earlier.items()):
                if other.stamp <= ended:
                    break
                if footprint.overlaps(where) and other is not access:
                    done, doing = ("writes" if w else "reads" for w in (wrote, writes))
                    raise SimulationError(
                        "missing barrier" if own else "race",
                        f"{access.pipe} {doing} byte {max(where.start, footprint.start)} while "
                        f"{other.pipe} perhaps still {done} it, for {cited(other.statement)}",
                    )
        recent = self._accesses.setdefault((access.lane, writes), {})
        recent.pop(where, None)
        recent[where] = access
