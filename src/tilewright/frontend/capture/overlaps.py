"""Arrays that share memory. The compiler assumes that a buffer it writes is apart from all others."""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.capture.sizes import Geometry
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.symbolic import Int
from tilewright.steps import Op

# With more arrays than this, a call sorts them by address sooner than it compares them pair by pair.
MOST_COMPARED = 100


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


class Region(NamedTuple):
    """A range of addresses. Arrays within a shared region are traced as windows of one flat buffer."""

    start: int
    end: int
    dtype: DType

    @staticmethod
    def of(array: Array) -> "Region":
        return Region(*byte_bounds(array), array.dtype)

    def meets(self, other: "Region") -> bool:
        return max(self.start, other.start) < min(self.end, other.end)

    def contains(self, other: "Region") -> bool:
        return self.dtype == other.dtype and self.start <= other.start and other.end <= self.end


@dataclass(frozen=True, eq=False)
class Placed:
    """A NumPy array of the call that may have elements, where it lay, and the buffer that stands for it."""

    slot: Slot
    region: Region
    buffer: Buffer
    geometry: Geometry

    @functools.cached_property
    def extent(self) -> tuple[Int, Int]:
        """Its region, in bytes from its first element. It is empty if the array is."""
        shape, strides, unit, _ = self.geometry
        reaches: tuple[list[Int], list[Int]] = [], [self.slot.value.itemsize]
        for size, stride in zip(shape, strides, strict=True):
            reaches[sym.at_most(0, stride)].append((size - 1) * stride * unit)
        has_elements = sym.minimum(sym.product(shape), 1)
        return sym.total(reaches[0]) * has_elements, sym.total(reaches[1]) * has_elements

    def conditions_for_distinct_elements(self) -> Iterator[Int]:
        """None of these is negative if each stride steps over everything that the smaller ones reach."""
        shape, strides, unit, order = self.geometry
        reach: Int = self.slot.value.itemsize
        for axis in order:
            length = strides[axis] * (unit if sym.at_most(0, strides[axis]) else -unit)
            yield sym.maximum(length - reach, 1 - shape[axis]) if length != reach else 0
            reach += length * (shape[axis] - 1)


Pair: TypeAlias = tuple[Placed, Placed]


def _share_memory(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _meeting(arrays: Sequence[Placed]) -> Iterator[Pair]:
    """The pairs whose regions meet."""
    unfinished: list[Placed] = []
    for array in sorted(arrays, key=lambda array: array.region.start):
        unfinished = [earlier for earlier in unfinished if earlier.region.end > array.region.start]
        yield from ((earlier, array) for earlier in unfinished if earlier.region.meets(array.region))
        unfinished.append(array)


def _with_a_write(pairs: Iterable[Pair], written: Collection[Buffer]) -> Iterator[Pair]:
    """Those that must not overlap unnoticed, with a written array first."""
    for first, second in pairs if written else ():
        if first.buffer in written:
            yield first, second
        elif second.buffer in written:
            yield second, first


def conflicts(arrays: Sequence[Placed], written: Collection[Buffer]) -> list[Pair]:
    """The pairs that were traced as separate buffers, though writing the first changes the second."""
    return [
        (a, b)
        for a, b in _with_a_write(_meeting(arrays), written)
        if a.buffer is not b.buffer and _share_memory(a.slot.value, b.slot.value)
    ]


def shared_regions(arrays: Iterable[Placed], conflicting: Iterable[Placed]) -> list[Region]:
    """The region of each of `conflicting`, grown over all the arrays of its dtype that it meets."""
    merged: list[Region] = []
    for region in sorted((array.region for array in arrays), key=lambda r: (r.dtype.num, r.start)):
        if merged and merged[-1].dtype == region.dtype and merged[-1].meets(region):
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, region.end))
        else:
            merged.append(region)
    needed = [array.region for array in conflicting]
    return [region for region in merged if any(map(region.contains, needed))]


def guard_overlaps(arrays: Sequence[Placed], written: Collection[Buffer]) -> list[Placed]:
    """Arrays that were apart must stay so. Those that interleaved must keep their distance.

    That is enough only while they keep their shapes and strides too, so they are returned.
    """
    meeting = {array for pair in _with_a_write(_meeting(arrays), written) for array in pair}
    compared = [array for array in arrays if array in meeting or len(arrays) <= MOST_COMPARED]
    others = [array for array in arrays if array not in meeting and len(arrays) > MOST_COMPARED]
    _guard_by_sorting(others, written)
    pairs = itertools.chain(itertools.combinations(compared, 2), itertools.product(compared, others))
    apart: dict[Placed, list[Int]] = {}
    interleaved: list[Placed] = []
    for a, b in _with_a_write(pairs, written):
        if a.buffer is b.buffer:
            continue  # Windows guard their own places.
        if a.region.meets(b.region):
            guard_distance(a.slot, b.slot)
            interleaved += a, b
        else:
            apart.setdefault(a, list(a.extent)).extend((b.slot.index, *b.extent))
    for array, numbers in apart.items():
        array.slot.require(Op.IS_APART, numbers=numbers)
    return interleaved


def _guard_by_sorting(arrays: Sequence[Placed], written: Collection[Buffer]) -> None:
    if count := sum(array.buffer in written for array in arrays):
        ordered = sorted(arrays, key=lambda array: array.buffer not in written)
        extents = (number for array in ordered for number in (array.slot.index, *array.extent))
        ordered[0].slot.require(Op.ARE_APART, numbers=[count, *extents])


def guard_distance(array: Slot, other: Slot) -> None:
    array.require(Op.IS_OFFSET, numbers=(other.index, address_of(array.value) - address_of(other.value)))
