"""ONNX's element types and stored tensors, as NumPy's."""

import contextlib
import functools
import math
import mmap
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.symbolic import round_up
from tilewright.onnx.errors import ModelError, UnsupportedModel

LEAST_PAGED_BYTES = 1 << 18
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


def _count(tensor: TensorProto, file: Path | str, start: int, end: int | None) -> int:
    """How many elements the tensor has, if those bytes of the file hold them."""
    dtype, count = dtype_of(tensor.data_type), math.prod(tensor.dims)
    if min(tensor.dims, default=0) < 0 or end not in (None, start + count * dtype.itemsize):
        raise ModelError(f"the bytes of the tensor {tensor.name!r} aren't {dtype}{list(tensor.dims)}")
    if start < 0 or start + count * dtype.itemsize > os.path.getsize(file):
        raise ModelError(f"{file} is too short to hold the tensor {tensor.name!r}. It may have been cut")
    return count


def read(tensor: TensorProto, file: BinaryIO, start: int, end: int) -> Array:
    """The contents of a tensor, straight from the model's file into the array."""
    count = _count(tensor, file.name, start, end)
    file.seek(start)
    return np.fromfile(file, dtype_of(tensor.data_type), count).reshape(tensor.dims)


def paged_out(arrays: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    """Moves the large arrays to a temporary file with no name, which is mapped as external data is.

    Once a program has packed a weight, it needs the original only to compile again.
    """
    kept, places = {}, {}
    with contextlib.ExitStack() as stack:
        spill = functools.cache(lambda: stack.enter_context(tempfile.TemporaryFile()))
        for name, array in arrays:
            if array.nbytes < LEAST_PAGED_BYTES:
                kept[name] = array
            else:
                places[name] = array.shape, array.dtype, spill().seek(round_up(spill().tell(), mmap.PAGESIZE))
                spill().write(array.reshape(-1).view(np.uint8).data)
        whole = np.memmap(spill(), mode="r") if places else None
    return kept | {
        name: np.ndarray(shape, dtype, whole, start) for name, (shape, dtype, start) in places.items()
    }


class ExternalData:
    """The files that hold a model's tensors. They are mapped, so only what is read takes memory."""

    def __init__(self, model: Path | None) -> None:
        self._model = model
        self._maps: dict[Path, tuple[Array, os.stat_result]] = {}

    def read(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        where = f"the tensor {tensor.name!r} is stored in {entries.get('location', '')!r}"
        if (model := self._model) is None:
            raise ModelError(
                f"{where}. Give the model's path in place of the message, so that it can be found"
            )
        try:
            path, start = (
                (model.parent / entries.get("location", "")).resolve(),
                int(entries.get("offset", 0)),
            )
            end = start + int(entries["length"]) if "length" in entries else None
        except ValueError as error:
            raise ModelError(f"{where}, but its entry is damaged: {error}") from None
        # A download cache links both files to a folder of its own.
        if not any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
            raise ModelError(f"{where}, which is outside the model's folder")
        if not path.is_file():
            raise ModelError(f"{where}, but there is no such file in {model.parent}")
        dtype, count = dtype_of(tensor.data_type), _count(tensor, path, start, end)
        if count == 0:
            return np.empty(tensor.dims, dtype)
        if path not in self._maps:
            self._maps[path] = np.memmap(path, mode="r"), path.stat()
        array = np.frombuffer(self._maps[path][0], dtype, count, start).reshape(tensor.dims)
        return array if array.flags.aligned else array.copy()

    def require_unchanged(self) -> None:
        """A map outlives its file's deletion or replacement, but not a write in place."""
        for path, (_, before) in self._maps.items():
            with contextlib.suppress(FileNotFoundError):
                now = os.stat(path)
                if os.path.samestat(now, before) and (now.st_size, now.st_mtime_ns) != (
                    before.st_size,
                    before.st_mtime_ns,
                ):
                    raise ModelError(f"{path} has been written since the model was loaded. Prepare it again")
