"""What a loaded program does in Python, on the way to its code and back."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright import devices, foreign
from tilewright.ir.dtypes import Array
from tilewright.saving import captures
from tilewright.saving.errors import require
from tilewright.saving.records import Record
from tilewright.transport import network

# A captured array may be a sparse view, but no sparser than this.
MOST_SPARSENESS, ALWAYS_SMALL = 1 << 16, 1 << 30


def restored(step: Record, device: str) -> Any:
    """A captured array. It is the program's own copy, with the strides that it was compiled for."""
    span = sum(abs(stride) * size for size, stride in zip(step.shape, step.strides, strict=True))
    require(span <= max(ALWAYS_SMALL, MOST_SPARSENESS * step.data.nbytes), f"{step.name} is too sparse")
    is_ready = not step.written and (step.data.shape, step.data.strides) == (step.shape, step.strides)
    array: Array = step.data if is_ready else captures.laid_out(step.data, step.shape, step.strides)
    if device == "cpu" or not step.on_device:
        return array
    torch, strides = importlib.import_module("torch"), [stride // array.itemsize for stride in step.strides]
    tensor = torch.empty_strided(step.shape, strides, dtype=devices.torch_dtype(array.dtype), device=device)
    part = captures.distinct_part(strides)
    tensor[part] = foreign.to_torch(array[part].copy())
    return devices.view_of(tensor)


def converter(example: Any, device: str) -> Callable[[Any], Any]:
    """What gives a result the kind of `example`. Without one, it stays in torch's hands on a GPU."""
    convert: Callable[[Any], Any] | None = None
    if device != "cpu":
        convert = foreign.converter_on(device, example)
    elif example is not None and not isinstance(example, np.ndarray):
        convert = foreign.converter_like(example)
    return convert or (lambda result: result)


def imitator(device: str) -> Callable[[tuple[Any, Any]], Any]:
    by_type: dict[type, Callable[[Any], Any]] = {}

    def imitate(pair: tuple[Any, Any]) -> Any:
        result, example = pair
        if (convert := by_type.get(type(example))) is None:
            convert = by_type[type(example)] = converter(example, device)
        return convert(result)

    return imitate


def ranks_in(group: None) -> int | str:
    try:
        return network.identify(group)[1]
    except RuntimeError:
        return "not initialised"


def class_namer(name: str, like: type) -> Callable[[Any], str]:
    """The class itself may be absent, so one of its name will do, or the plain container that it is like."""
    return lambda x: name if type(x) is like else type(x).__name__


def comparer(data: Array) -> Callable[[Any], bool]:
    """Whether an array has these contents. A `tw.constant` can't change, and so is compared only once."""
    is_constant = functools.cache(
        lambda: importlib.import_module("tilewright.frontend.capture.constants").is_constant
    )
    bits, known = f"u{data.itemsize}", [data]

    def equals(x: Any) -> bool:
        if x is known[0]:
            return True
        array = np.asarray(x)
        is_equal = array.dtype == data.dtype and np.array_equal(array.view(bits), data.view(bits))
        if is_equal and not array.flags.writeable and is_constant()(x):
            known[0] = x
        return is_equal

    return equals
