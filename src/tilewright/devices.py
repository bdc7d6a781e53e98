"""Arrays in a GPU's memory, as NumPy arrays that the launcher can check like any others."""

import functools
import sys
from typing import Any

import numpy as np

from tilewright.addresses import ADDRESS_SPACE, LOWEST_ADDRESS
from tilewright.ir import dtypes


class DeviceView(np.ndarray[Any, Any]):
    """It has a tensor's dtype, shape, strides and address. Its elements are not there, and are never read.

    Each device has its own subclass, so a check of the type is also one of the device.
    """

    place: str
    tensor: Any
    address: int

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on {self.place}>"

    __str__ = __repr__


@functools.cache
def _kind(device: Any, dtype: Any) -> tuple[type[DeviceView], dtypes.DType]:
    name = str(dtype).removeprefix("torch.")
    return class_of(str(device)), dtypes.BF16 if name == "bfloat16" else np.dtype(name)


@functools.cache
def class_of(place: str) -> type[DeviceView]:
    return type(f"array on {place}", (DeviceView,), {"place": place})


def view_of(tensor: Any) -> DeviceView:
    kind, dtype = _kind(tensor.device, tensor.dtype)
    address, size = tensor.data_ptr(), dtype.itemsize
    strides = [stride * size for stride in tensor.stride()]
    view = kind(tensor.shape, dtype, ADDRESS_SPACE, max(address - LOWEST_ADDRESS, 0), strides)
    view.tensor, view.address = tensor, address
    return view


def torch_dtype(dtype: dtypes.DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
