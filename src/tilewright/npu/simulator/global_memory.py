"""Global memory: allocations of bytes, and the buffers that lie in them."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import POISON
from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.history import History


class Allocation:
    """Its bytes are made when they are first touched, so that a run which skips values needs few."""

    def __init__(self, size: int, grain: int, holds: Buffer | None = None) -> None:
        """Every access starts and ends at a multiple of `grain`. `holds` is what is there from the start."""
        self.size, self._grain, self._holds = size, grain, holds
        self.is_constant = False

    @functools.cached_property
    def bytes(self) -> Array:
        return np.full(self.size, POISON, np.uint8)

    @functools.cached_property
    def history(self) -> History:
        return History(self.size, self._grain, self._holds)


class Stretch(NamedTuple):
    """Bytes of an allocation that are read, or written."""

    allocation: Allocation
    start: int
    stop: int
    written: bool

    def conflicts(self, other: "Stretch") -> bool:
        overlap = self.allocation is other.allocation and self.start < other.stop and other.start < self.stop
        return overlap and (self.written or other.written)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A buffer that lies from byte `start` up to `stop` of an allocation, with element 0 at `origin`."""

    buffer: Buffer
    allocation: Allocation
    start: int
    stop: int
    origin: int

    @staticmethod
    def unwritten(buffer: Buffer, elements: int) -> "Tensor":
        size = max(0, elements) * buffer.dtype.itemsize
        return Tensor(buffer, Allocation(size, buffer.dtype.itemsize), 0, size, 0)

    @staticmethod
    def of(buffer: Buffer, array: Array, is_written: bool, copied: bool = False) -> "Tensor":
        """The array's own memory, whatever its strides, or a copy of that."""
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
        size = sum(map(abs, reaches)) + array.itemsize if array.size else 0
        allocation = Allocation(size, array.itemsize, buffer)
        allocation.is_constant = not is_written
        if size:
            lowest = array[(*(slice(-1, None) if reach < 0 else slice(1) for reach in reaches), None)]
            spanned = as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))
            allocation.bytes = spanned.copy() if copied else spanned
        return Tensor(buffer, allocation, 0, size, -sum(min(reach, 0) for reach in reaches))

    def whole(self, written: bool) -> Stretch:
        return Stretch(self.allocation, self.start, self.stop, written)

    def stretch(self, written: bool, start: int, stop: int) -> Stretch:
        """What it has of these bytes, which count from element 0."""
        start, stop = max(self.start, self.origin + start), min(self.stop, self.origin + stop)
        return Stretch(self.allocation, start, stop, written)

    def locate(self, offset: int, reach: int) -> int:
        """The byte of the allocation at which an access of `reach` bytes from element `offset` starts."""
        first = self.origin + offset * self.buffer.dtype.itemsize
        if first < self.start or first + reach > self.stop:
            raise SimulationError(
                "overrun",
                f"it touches bytes {first - self.start} to {first + reach - self.start} "
                f"of {self.buffer.name}, which has {self.stop - self.start}",
            )
        return first

    def elements(self) -> Array:
        return self.allocation.bytes[self.start : self.stop].view(self.buffer.dtype)
