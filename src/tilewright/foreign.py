"""Other libraries' arrays, to and from NumPy's without copying."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright import devices
from tilewright.errors import CompileError
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class Converter(functools.partial[Any]):
    """Marks the step of a call that gives a result the caller's kind of array."""


def is_foreign(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)


def _is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_numpy(value: Any) -> Array:
    """A view of `value`. The message of a CompileError continues a sentence that starts with its name."""
    if type(value) is np.ndarray:
        return value
    try:
        return _from_torch(value) if _is_torch(value) else _from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise CompileError(f"can't be read as a plain strided array: {error}") from None


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    forward = torch.autograd.forward_ad
    if forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None:
        raise CompileError("carries a forward-mode gradient, which compiled code doesn't track")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise CompileError("requires a gradient, which compiled code doesn't track. Use its .detach()")
    if tensor.is_cuda:
        if tensor.is_neg():
            raise CompileError("is negated lazily. Use its .resolve_neg()")
        return devices.view_of(tensor)
    if not tensor.is_cpu:
        raise CompileError(f"is on the device {tensor.device}, which isn't supported. Use its .cpu()")
    is_bfloat16 = tensor.dtype is torch.bfloat16
    array: Array = tensor.view(torch.int16).numpy().view(dtypes.BF16) if is_bfloat16 else tensor.numpy()
    if array.size and not (tensor.data_ptr() and tensor.untyped_storage()):
        raise CompileError("has no memory, as under torch.func or after its storage was freed")
    return array


def _from_dlpack(value: Any) -> Array:
    if (kind := value.__dlpack_device__()[0]) == _DLPACK_CUDA:
        return devices.view_of(importlib.import_module("torch").from_dlpack(value))
    if kind != _DLPACK_CPU:
        raise CompileError("is on a device that isn't supported. Move it to the CPU first")
    if str(getattr(value, "dtype", "")) == "bfloat16":  # NumPy's side of DLPack lacks this type.
        return np.asarray(value)
    return np.from_dlpack(value)


def converter_like(example: Any) -> Callable[[Array], Any] | None:
    """What turns an array into one of `example`'s kind, if its library offers a way."""
    if _is_torch(example):
        return to_torch
    if hasattr(example, "__array_namespace__"):
        return functools.partial(_to_library, example.__array_namespace__())
    package = sys.modules.get(type(example).__module__.partition(".")[0])
    return getattr(package, "from_dlpack", None)


def converter_on(device: str, example: Any) -> Callable[[Any], Any]:
    """The same for a GPU, whose results are torch's tensors unless they were made without tracing."""
    to_library = None if example is None or _is_torch(example) else converter_like(example)

    def convert(result: Any) -> Any:
        tensor = to_torch(result).to(device) if isinstance(result, np.ndarray) else result
        return tensor if to_library is None else to_library(tensor)

    return convert


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if dtypes.is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _to_library(library: Any, array: Array) -> Any:
    return (
        library.asarray(array)
        if isinstance(array, np.ndarray) and dtypes.is_bfloat16(array.dtype)
        else library.from_dlpack(array)
    )


def note_write(value: Any) -> None:
    """Lets autograd notice that a tensor which it saved has been overwritten."""
    if _is_torch(value):
        sys.modules["torch"].autograd.graph.increment_version(value)
