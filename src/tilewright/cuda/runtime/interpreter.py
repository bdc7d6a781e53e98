"""Runs a module's kernels in Triton's interpreter, on NumPy arrays.

That interpreter lacks libdevice, gets bfloat16, fused multiply-adds and the type of a comparison wrong, and
reduces one element at a time. The kernels are given NumPy's versions of those few functions.
"""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle, interpreter_builder

from tilewright import hosting
from tilewright.backend import Hosted
from tilewright.cuda.codegen import Module
from tilewright.cuda.codegen.operators import LIBDEVICE
from tilewright.cuda.runtime.collectives import Collectives
from tilewright.cuda.runtime.loading import Loaded
from tilewright.errors import CompileError
from tilewright.ir import dtypes
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import POISON, integer
from tilewright.ir.levels import Signature
from tilewright.ir.operators import reference_value
from tilewright.steps import Plan

# The interpreter patches Triton's language while it runs.
_LOCK = threading.Lock()


def _array(value: Any) -> Array:
    if not isinstance(value, tl.tensor):
        return np.asarray(value, np.float32)
    data: Array = np.asarray(value.handle.data)
    return (data.view(dtypes.BF16) if value.dtype.is_bf16() else data).reshape([int(n) for n in value.shape])


def _tensor(array: Array) -> Any:
    kind = tl.int1 if array.dtype == dtypes.BOOL else getattr(tl, array.dtype.name)
    data = np.ascontiguousarray(array).view(np.uint16 if array.dtype == dtypes.BF16 else array.dtype)
    return tl.tensor(TensorHandle(data, kind), tl.block_type(kind, list(array.shape)) if array.ndim else kind)


def _operator(name: str) -> Callable[..., Any]:
    return lambda *values: _tensor(reference_value(name, [*map(_array, values)], _array(values[0]).dtype))


def _folded(method: str, value: Any, axis: int, function: Any) -> Any:
    array = _array(value)
    return _tensor(np.asarray(getattr(getattr(np, function.__name__), method)(array, axis, array.dtype)))


def _dot(left: Any, right: Any, total: Any = None, out_dtype: Any = None, **options: Any) -> Any:
    wide, dtype = (np.int64, np.int32) if out_dtype else (np.float64, np.float32)
    product = _array(left).astype(wide) @ _array(right).astype(wide)
    return _tensor((product + (0 if total is None else _array(total))).astype(dtype))


def _range(*arguments: Any) -> Iterator[Any]:
    """Counts in tensors, as compiled code does."""
    ends = [_array(end) if isinstance(end, tl.tensor) else np.int32(end) for end in arguments]
    return (_tensor(np.asarray(n, np.result_type(*ends))) for n in range(*map(int, ends)))


def _binary(left: Any, right: Any, function: Any) -> Any:
    result = function(left.data, right.data)
    return TensorHandle(result, tl.int1) if result.dtype == bool else _BINARY(left, right, lambda *_: result)


_BINARY = interpreter_builder.binary_op
_DTYPES: dict[Any, dtypes.DType] = {tl.float32: dtypes.F32, tl.bfloat16: dtypes.BF16}


class _Language:
    reduce = staticmethod(functools.partial(_folded, "reduce"))
    associative_scan = staticmethod(functools.partial(_folded, "accumulate"))
    cast = staticmethod(lambda value, kind: _tensor(_array(value).astype(_DTYPES[kind])))
    fma, dot = staticmethod(_operator("multiply_add")), staticmethod(_dot)

    def __getattr__(self, name: str) -> Any:
        return getattr(tl, name)


_LIBDEVICE = {function: _operator(name) for name, function in {**LIBDEVICE, "divide": "div_rn"}.items()}


def _argument(value: Any, kind: str) -> Any:
    if isinstance(value, _Boxes):
        return value
    if not kind.startswith("*"):
        return _tensor(np.asarray(value, f"int{kind[1:]}"))
    pointer = tl.str_to_ty(kind, None)
    return tl.tensor(TensorHandle(np.array([value], np.uint64), pointer), pointer)


def _memory(address: int, shape: list[int], strides: list[int], dtype: dtypes.DType) -> Array:
    interface = {"data": (address, True), "shape": (*shape,), "typestr": f"|V{dtype.itemsize}", "version": 3}
    interface["strides"] = tuple(stride * dtype.itemsize for stride in strides)
    array: Array = np.asarray(SimpleNamespace(__array_interface__=interface))
    return array.view(dtype)


class _Boxes:
    """A tensor descriptor."""

    def __init__(
        self, address: int, dtype: str, shape: list[int], strides: list[int], box: list[int]
    ) -> None:
        self._array, self._box = _memory(address, shape, strides, np.dtype(dtype)), box

    def load(self, corner: list[Any]) -> Any:
        starts = [int(_array(start)) if isinstance(start, tl.tensor) else start for start in corner]
        part = self._array[tuple(slice(a, a + n) for a, n in zip(starts, self._box, strict=True))]
        return _tensor(np.pad(part, [(0, n - have) for n, have in zip(self._box, part.shape, strict=True)]))


class _Gpu:
    """One call's stand-in for a GPU. It runs one program at a time, so only one can be resident."""

    describe = _Boxes

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self.memory = loaded, {0: np.empty(0, np.uint8)}
        self.state = np.full(max(2, loaded.module.state_words), -1, np.int64)
        self.state[:2] = 0
        self.collectives = Collectives(loaded.module.starts, "cpu")
        self._entries = {entry.name: entry for entry in loaded.module.entries}

    def allocate(self, nbytes: int) -> int:
        array = np.full(max(nbytes, 8), POISON, np.uint8)
        self.memory[address := int(array.ctypes.data)] = array
        return address

    def array_for(self, buffer: Buffer, sizes: hosting.Sizes, address: int = 0) -> Array:
        """Its memory at `address`, or else new memory."""
        return self.memory[address or self.allocate(int(integer(buffer.span, sizes)) * buffer.dtype.itemsize)]

    def free(self, address: int) -> None:
        self.memory[address][:] = POISON

    def clear(self, address: int, nbytes: int) -> None:
        self.state[: nbytes // 8] = 0

    def launch(self, kernel: Any, programs: int, *values: Any) -> None:
        entry = self._entries[kernel.__name__]
        grid = (min(programs, 1) if entry.cooperative else programs,)
        with _LOCK, mock.patch.object(interpreter_builder, "binary_op", _binary):
            kernel[grid](*map(_argument, values, entry.signature.values()))

    def read(self, state: int, slot: int) -> int:
        if self.state[1]:
            self.fail(int(self.state[1]))
        return int(self.state[slot])

    def fail(self, number: int) -> None:
        raise self._loaded.error(int(self.state[1]) or number)


class HostEvents:
    """For a profile. The interpreter has finished each kernel by the time that its launch returns."""

    note = "These are times in Triton's interpreter on the CPU, and say nothing of a GPU's."

    def prepare(self, launches: int) -> None:
        """Nothing is queued."""

    def record(self) -> float:
        return time.perf_counter()

    def between(self, earlier: float, later: float) -> float:
        return later - earlier


def interpreted(
    module: Module, plan: Plan, signature: Signature, watched: Callable[[Any], Any] = lambda gpu: gpu
) -> Hosted:
    if plan.device != "cpu":
        raise CompileError("TRITON_INTERPRET=1 runs kernels on the CPU, so the arguments must be there too.")
    loaded = Loaded(module)
    host = dict(loaded.names)
    exec(module.text[module.text.index("\ndef launch(") :], host)
    loaded.names |= {
        "tl": _Language(),
        "language": tl,
        "libdevice": SimpleNamespace(**_LIBDEVICE),
        "range": _range,
    }

    def run(arguments: list[Array], sizes: hosting.Sizes) -> tuple[list[Array], hosting.Sizes]:
        gpu, arrays = _Gpu(loaded), dict(zip(signature.arguments, arguments, strict=True))
        for buffer in module.buffers[len(arguments) :]:
            arrays[buffer] = gpu.array_for(buffer, sizes) if buffer.data is None else buffer.data
        values = (hosting.bits_of(arrays[b]) if b.by_value else arrays[b].ctypes.data for b in module.buffers)
        with np.errstate(all="ignore"), gpu.collectives.flights:
            state = gpu.state.ctypes.data
            late, reported = host["launch"](watched(gpu), state, state + 8, *values, *sizes.values())
        gpu.read(state, 0)
        sizes = sizes | dict(zip(signature.reported, reported, strict=True))
        results = [
            gpu.array_for(buffer, sizes, late.pop(0)) if output.is_late else arrays[buffer]
            for buffer, output in zip(signature.results, plan.outputs, strict=True)
        ]
        return results, sizes

    return hosting.hosted(run, plan, signature)
