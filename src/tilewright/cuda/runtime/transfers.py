"""Copies of the host's arrays on a GPU."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilewright.cuda.runtime import driver
from tilewright.cuda.runtime.launching import device_bytes
from tilewright.ir.dtypes import Array


class Copy:
    """The memory that an array spans, so that its strides hold. Its first element is at `address`."""

    def __init__(self, array: Array, device: Any, stream: int) -> None:
        start, stop = byte_bounds(array)
        self._array, self._nbytes, self._offset = array, stop - start, array.ctypes.data - start
        self.tensor = device_bytes(self._nbytes, device)
        self.address = int(self.tensor.data_ptr()) + self._offset
        if array.size:
            driver.upload(self.tensor.data_ptr(), start, self._nbytes, stream)

    def write_back(self, stream: int) -> None:
        """Only the array's own elements, as another array may lie between them."""
        if (array := self._array).size:
            flat = downloaded(self.tensor.data_ptr(), self._nbytes, stream)
            array[...] = np.ndarray(array.shape, array.dtype, flat, self._offset, array.strides)


def downloaded(address: int, nbytes: int, stream: int) -> Array:
    flat = np.empty(nbytes, np.uint8)
    if nbytes:
        driver.download(flat.ctypes.data, address, nbytes, stream)
    return flat
