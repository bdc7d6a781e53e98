"""What a model declares of its inputs, and whether a call's agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TypeProto, ValueInfoProto

from tilewright.composites import guards
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import DType
from tilewright.onnx.tensors import DTYPES


@dataclass(frozen=True)
class Declared:
    """An input or an output. A dimension is a size, a name or None, and what isn't declared is None."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool = False
    is_optional: bool = False

    @staticmethod
    def of(value: ValueInfoProto) -> "Declared":
        type: TypeProto = value.type
        if is_optional := type.HasField("optional_type"):
            type = type.optional_type.elem_type
        if is_sequence := type.HasField("sequence_type"):
            type = type.sequence_type.elem_type
        tensor = type.tensor_type
        # Some exporters write -1 for a size that may vary.
        shape = tuple(
            x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None
            for x in tensor.shape.dim
        )
        dtype = DTYPES.get(tensor.elem_type)
        return Declared(
            value.name, dtype, shape if tensor.HasField("shape") else None, is_sequence, is_optional
        )

    def __str__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        tensor = f"{'any' if self.dtype is None else self.dtype}[{', '.join(sizes)}]"
        return f"a sequence of {tensor}" if self.is_sequence else tensor

    def argument(self, value: Any) -> Any:
        """The value as a compiled function takes it. Python's numbers and lists get the declared dtype."""
        if value is None and self.is_optional:
            return None
        if self.is_sequence and isinstance(value, list | tuple):
            return tuple(map(self._array, value))
        if self.is_sequence:
            raise TypeError(f"the input {self.name!r} must be a list of arrays, not {type(value).__name__}")
        return self._array(value)

    def _array(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind not in "biufV":
            raise TypeError(f"the input {self.name!r} must be {self}, but its dtype is {value.dtype}")
        if hasattr(value, "dtype"):
            return np.asarray(value) if isinstance(value, np.generic) else value
        array = np.asarray(value)
        kinds = (
            "biuf"
            if self.dtype is None or self.dtype.kind in "fV"
            else "b"
            if self.dtype.kind == "b"
            else "iu"
        )
        if array.size and array.dtype.kind not in kinds:
            raise TypeError(
                f"the input {self.name!r} must be {self}, not {type(value).__name__} of {array.dtype}"
            )
        return np.asarray(value, self.dtype)

    def checked(self, value: Any) -> Any:
        """A traced argument, with its declared sizes fixed. The launcher then checks each warm call."""
        if value is None:
            return None
        return list(map(self._checked, value)) if self.is_sequence else self._checked(value)

    def _checked(self, x: Tracer) -> Tracer:
        if self.dtype is not None and x.dtype != self.dtype:
            raise TypeError(f"the input {self.name!r} must be {self}, but its dtype is {x.dtype}")
        if self.shape is None:
            return x
        pairs = list(zip(self.shape, x.shape, strict=False))
        if x.ndim != len(self.shape) or any(type(size) is int and given != size for size, given in pairs):
            raise ValueError(
                f"the input {self.name!r} must be {self}, but its shape is {guards.shown(x.sizes)}"
            )
        shape = [size if type(size) is int else given for size, given in pairs]
        is_fixed = all(type(size) is not int or type(given) is int for size, given in pairs)
        return x if is_fixed else x.reshape(shape)
