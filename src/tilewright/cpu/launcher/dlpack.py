"""Generates the conversions between NumPy's arrays and DLPack's tensors, for DLPack's C exchange API.

Each routine takes `dtypes`, a tuple, and `codes`, the words that DLPack has for those. It gives a new
reference, or null: with an exception set if the library raised one, and without if the value doesn't suit.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from tilewright.cpu.launcher import cpython as py
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value
from tilewright.ir import dtypes
from tilewright.ir.dtypes import I32, I64, DType
from tilewright.steps import Op, Step

_MAJOR_VERSION, _CPU, _MOST_AXES = 1, 1, 64
# Offsets in bytes: in a DLTensor, and in a DLManagedTensorVersioned, which ends with one.
_DATA, _DEVICE, _NDIM, _CODE, _SHAPE, _STRIDES, _OFFSET, _TENSOR_BYTES = 0, 8, 16, 20, 24, 32, 40, 48
_VERSION, _CONTEXT, _DELETER, _FLAGS, _TENSOR = 0, 8, 16, 24, 32
# Positions in a DLPackExchangeAPI, in words.
_TO_PYTHON, _DESCRIBE = 4, 5


def _code(dtype: DType) -> int:
    """A DLDataType: its kind, its bits, and one lane."""
    kind = 4 if dtypes.is_bfloat16(dtype) else {"i": 0, "u": 1, "f": 2, "b": 6}[dtype.kind]
    return kind | 8 * dtype.itemsize << 8 | 1 << 16


def _step(op: Op, source: int, library_type: Any, position: int, *numbers: int) -> Step | None:
    api = py.words_in(library_type.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    if ctypes.c_uint32(api[0]).value != _MAJOR_VERSION or not api[position]:
        return None
    return Step(op, source, dtypes.SUPPORTED, (api[position], *numbers, *map(_code, dtypes.SUPPORTED)))


def viewing(library_type: type, tensor: int, owner: int) -> Step | None:
    """The step that views a tensor of this type, whose memory `owner` keeps. None if there is no way."""
    return _step(Op.FROM_DLPACK, tensor, library_type, _DESCRIBE, owner)


def exporting(library_type: type, array: int) -> Step | None:
    return _step(Op.TO_DLPACK, array, library_type, _TO_PYTHON)


def _give_up_unless(condition: Value) -> None:
    with condition.code.when(~condition, likely=False):
        condition.code.ret(0)


def _itemsize(type_code: Value) -> Value:
    return (type_code >> 11) & 31


def _position_of(code: Function, is_wanted: Callable[[Value], Value]) -> Value:
    position = code.variable(0)
    with code.forever() as loop:
        loop.break_if(is_wanted(position.value))
        position.value += 1
        _give_up_unless(position.value <= len(dtypes.NUMPYS_OWN))  # And bfloat16.
    return position.value


def _define_from_dlpack(module: Module) -> None:
    with module.function("from_dlpack", POINTER, *[POINTER] * 5) as code:
        describe, source, owner, known, codes = code.arguments
        tensor, strides = code.stack(I64, _TENSOR_BYTES // 8), code.stack(I64, _MOST_AXES)
        _give_up_unless(code.call(describe, I32, source, tensor).eq(0))
        data, ndim = tensor.at(_DATA).load(POINTER), tensor.at(_NDIM).load(I32).to(I64)
        _give_up_unless(tensor.at(_DEVICE).load(I32).eq(_CPU) & data.ne(0) & (ndim <= _MOST_AXES))
        type_code = tensor.at(_CODE).load(I32).to(I64)
        position = _position_of(code, lambda k: codes.at(k, I64).load(I64).eq(type_code))
        with code.count(0, ndim) as axis:
            stride = tensor.at(_STRIDES).load(POINTER).at(axis, I64).load(I64)
            strides.at(axis, I64).store(stride * _itemsize(type_code))
        start, shape = data.at(tensor.at(_OFFSET).load(I64)), tensor.at(_SHAPE).load(POINTER)
        array = py.new_array(py.tuple_item(known, position), ndim, shape, strides, start)
        _give_up_unless(array.ne(0))
        code.call("PyArray_SetBaseObject", I32, array, py.retain(owner))
        code.ret(array)


def _define_delete_managed(module: Module) -> None:
    """The library may call this on any thread, and after Python has ended."""
    with module.function("delete_managed", None, POINTER) as code:
        (managed,) = code.arguments
        with code.when(code.call("Py_IsInitialized", I32).ne(0)):
            state = code.call("PyGILState_Ensure", I32)
            py.release(managed.at(_CONTEXT).load(POINTER))
            code.call("PyGILState_Release", None, state)
        code.call("free", None, managed)


def _define_to_dlpack(module: Module) -> None:
    """The array is a result, so it is writeable and its strides are whole, positive elements."""
    with module.function("to_dlpack", POINTER, *[POINTER] * 4) as code:
        to_python, array, known, codes = code.arguments
        dtype, ndim = array.at(py.DTYPE).load(POINTER), array.at(py.NDIM).load(I32)
        type_code = codes.at(_position_of(code, lambda k: py.tuple_item(known, k).eq(dtype)), I64).load(I64)
        managed = code.call("malloc", POINTER, _TENSOR + _TENSOR_BYTES + 8 * ndim.to(I64))
        _give_up_unless(managed.ne(0))
        strides = managed.at(_TENSOR + _TENSOR_BYTES)
        with code.count(0, ndim.to(I64)) as axis:
            stride = array.at(py.STRIDES).load(POINTER).at(axis, I64).load(I64)
            strides.at(axis, I64).store(stride // _itemsize(type_code))
        fields: dict[int, Operand] = {
            _VERSION: _MAJOR_VERSION,
            _CONTEXT: py.retain(array),
            _DELETER: code.address_of("delete_managed"),
            _FLAGS: 0,
            _TENSOR + _DATA: py.data_of(array),
            _TENSOR + _DEVICE: _CPU,
            _TENSOR + _NDIM: ndim,
            _TENSOR + _CODE: type_code.to(I32),
            _TENSOR + _SHAPE: array.at(py.SHAPE).load(POINTER),
            _TENSOR + _STRIDES: strides,
            _TENSOR + _OFFSET: 0,
        }
        for offset, value in fields.items():
            managed.at(offset).store(code.value(value))
        made = code.stack(POINTER)
        _give_up_unless(code.call(to_python, I32, managed, made).eq(0))  # It takes over `managed`.
        code.ret(made.load(POINTER))


def define_conversions(module: Module) -> None:
    """`from_dlpack(describe, tensor, owner, dtypes, codes)`; `to_dlpack(to_python, array, dtypes, codes)`."""
    _define_from_dlpack(module)
    _define_delete_managed(module)
    _define_to_dlpack(module)
