"""The memory of packed constants. Programs that pack one array in one way share a copy."""

import math
import mmap
import weakref
from collections.abc import Callable, Hashable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import U8, Array, DType
from tilewright.ir.symbolic import round_up

# Copies lie one after another in slabs, which NumPy backs with huge pages. The untouched end costs nothing.
SLAB_BYTES = 64 << 20
# Small programs don't need a huge page of their own.
SLABS_AFTER_BYTES = 1 << 20

_shared: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


class Copies:
    """Those of one program."""

    def __init__(self, alignment: int) -> None:
        self._alignment, self._taken = alignment, 0
        self._room: Array = np.empty(0, U8)

    def of(self, constant: Buffer, part: Array, form: Hashable, make: Callable[[], Array]) -> Array:
        """What `make` gives for a part of a constant, which `form` must determine."""
        key = id(constant.data), part.ctypes.data, part.shape, part.strides, form
        if (copy := _shared.get(key)) is None:
            _shared[key] = copy = make()
            copy.flags.writeable = False
            # No other array can take this one's identity while the copy lives.
            weakref.finalize(copy, lambda _: None, constant.data)
            _release_pages(part, constant.data)
        return copy

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        size = round_up(math.prod(shape) * dtype.itemsize, self._alignment)
        self._taken += size
        if size > self._room.size:
            slab = np.empty(max(size, SLAB_BYTES * (self._taken > SLABS_AFTER_BYTES)) + self._alignment, U8)
            self._room = slab[-slab.ctypes.data % self._alignment :]
        array: Array = np.ndarray(shape, dtype, self._room)
        self._room = self._room[size:]
        return array


def _release_pages(part: Array, owner: object) -> None:
    """Pages of a file that is mapped read-only can leave this process, and come back if they are read."""
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and not (whole := np.frombuffer(owner, U8)).flags.writeable:
        start, stop = (address - whole.ctypes.data for address in byte_bounds(part))
        owner.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, stop - start + start % mmap.PAGESIZE)
