"""ONNX's element types and stored tensors, as NumPy's."""

import contextlib
import functools
import math
import mmap
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.symbolic import round_up
from tilewright.onnx.errors import ModelError, UnsupportedModel

LEAST_PAGED_BYTES = 1 << 18
COPIED_BYTES = 1 << 20  # At a time.
DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in dtypes.SUPPORTED}


def type_name(code: int) -> str:
    names = {number: name for name, number in TensorProto.DataType.items()}
    return f"the element type {names.get(code, code)}"


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        raise UnsupportedModel(f"{type_name(code)} isn't supported")
    return DTYPES[code]


def decoded(tensor: TensorProto) -> Array:
    """The contents of a tensor that holds them itself."""
    dtype = dtype_of(tensor.data_type)
    try:
        return numpy_helper.to_array(tensor).view(dtype)
    except ValueError as error:
        raise ModelError(f"the tensor {tensor.name!r} is damaged: {error}") from None


class Stored(NamedTuple):
    """A tensor's place in a file."""

    path: Path
    start: int
    shape: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Array:
        return np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.start).reshape(
            self.shape
        )

    def tofile(self, file: BinaryIO) -> None:
        for done in range(0, self.nbytes, COPIED_BYTES):
            count = min(COPIED_BYTES, self.nbytes - done)
            file.write(np.fromfile(self.path, np.uint8, count, offset=self.start + done).data)


def stored(tensor: TensorProto, path: Path, start: int, end: int | None) -> Stored:
    place = Stored(path, start, tuple(tensor.dims), dtype_of(tensor.data_type))
    if min(tensor.dims, default=0) < 0 or end not in (None, start + place.nbytes):
        raise ModelError(f"the bytes of the tensor {tensor.name!r} aren't {place.dtype}{list(tensor.dims)}")
    if start < 0 or start + place.nbytes > path.stat().st_size:
        raise ModelError(f"{path} is too short to hold the tensor {tensor.name!r}. It may have been cut")
    return place


def external(tensor: TensorProto, model: Path | None) -> Stored:
    """The place of a tensor that lies in a file beside the model's."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    where = f"the tensor {tensor.name!r} is stored in {entries.get('location', '')!r}"
    if model is None:
        raise ModelError(f"{where}. Give the model's path in place of the message, so that it can be found")
    try:
        path, start = (model.parent / entries.get("location", "")).resolve(), int(entries.get("offset", 0))
        end = start + int(entries["length"]) if "length" in entries else None
    except ValueError as error:
        raise ModelError(f"{where}, but its entry is damaged: {error}") from None
    # A download cache links both files to a folder of its own.
    if not any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise ModelError(f"{where}, which is outside the model's folder")
    if not path.is_file():
        raise ModelError(f"{where}, but there is no such file in {model.parent}")
    return stored(tensor, path, start, end)


def paged_out(arrays: Iterable[tuple[str, Array | Stored]]) -> dict[str, Array]:
    """Moves the large arrays to a temporary file with no name, and maps that.

    Once a program has packed a weight, it needs the original only to compile again. The model's own files
    are never mapped, since a write to one would then change the results, and a cut would end the process.
    """
    kept, places = {}, {}
    with contextlib.ExitStack() as stack:
        spill = functools.cache(lambda: stack.enter_context(tempfile.TemporaryFile()))
        for name, array in arrays:
            if array.nbytes < LEAST_PAGED_BYTES:
                kept[name] = array.read() if isinstance(array, Stored) else array
            else:
                places[name] = array.shape, array.dtype, spill().seek(round_up(spill().tell(), mmap.PAGESIZE))
                array.tofile(spill())
        whole = np.memmap(spill(), mode="r") if places else None
    return kept | {
        name: np.ndarray(shape, dtype, whole, start) for name, (shape, dtype, start) in places.items()
    }
