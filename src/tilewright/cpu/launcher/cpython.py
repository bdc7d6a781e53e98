"""What generated code knows of CPython's and NumPy's binary interfaces."""

import ctypes
import sysconfig
from typing import Any

import numpy as np

from tilewright.cpu.llvm.builder import POINTER, Function, Operand, Value, llvm_type
from tilewright.errors import CompileError
from tilewright.ir.dtypes import I32, I64
from tilewright.steps import ALIGNED, WRITEABLE

# Offsets in bytes: in any object, in a float or a NumPy scalar, and in an array.
REFERENCES, TYPE = 0, 8
SCALAR_VALUE = 16
DATA, NDIM, SHAPE, STRIDES, DTYPE, FLAGS = 16, 24, 32, 40, 56, 64

EQUAL = 2  # Py_EQ
FASTCALL_WITH_KEYWORDS = 0x80 | 0x02

# Positions in NumPy's table of C functions, which are fixed for all of NumPy 2.
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182, "PyArray_SetBaseObject": 282}
_OBJECTS = {
    "ndarray": np.ndarray,
    "uint8": np.dtype(np.uint8),
    "Exception": Exception,
    "MemoryError": MemoryError,
    "no_room": "there isn't enough memory for the arrays that this call of a compiled function needs",
}


def words_in(capsule: object, name: bytes | None = None) -> Any:
    """The table of addresses that a capsule holds."""
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    return open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def imports() -> dict[str, int]:
    """The addresses of the names that generated code uses and the process doesn't export."""
    table = words_in(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    functions = {name: table[position] for name, position in _NUMPY_FUNCTIONS.items()}
    return functions | {f"tilewright_{name}": id(value) for name, value in _OBJECTS.items()}


def check_offsets() -> None:
    """Compares the offsets above with real objects, so that an unknown build is refused and not misread."""

    def word(address: int) -> int:
        return ctypes.c_int64.from_address(address).value

    def half(address: int) -> int:
        return ctypes.c_int32.from_address(address).value

    array = np.zeros((3, 10), np.float32)[:, ::2]
    at = id(array)
    scalars = (1.5, np.float64(1.5), np.int8(3), np.True_, np.float16(1.5))
    if not (
        not sysconfig.get_config_var("Py_GIL_DISABLED")
        and (half(at + REFERENCES), word(at + TYPE)) == (1, id(np.ndarray))
        and (word(at + DATA), half(at + NDIM), word(at + DTYPE)) == (array.ctypes.data, 2, id(array.dtype))
        and half(at + FLAGS) & (ALIGNED | WRITEABLE) == ALIGNED | WRITEABLE
        and (word(word(at + SHAPE) + 8), word(word(at + STRIDES) + 8)) == (5, 8)
        and all(
            ctypes.string_at(id(x) + SCALAR_VALUE, np.asarray(x).nbytes) == np.asarray(x).tobytes()
            for x in scalars
        )
    ):
        raise CompileError("Tilewright needs a standard 64-bit CPython, with the GIL, and NumPy 2")


def null(code: Function) -> Value:
    return code.constant(0, POINTER)


def known_object(code: Function, name: str) -> Value:
    """One of `_OBJECTS`. It is declared as a function, since only its address matters."""
    code.module.declare(f"tilewright_{name}", llvm_type(None), [])
    return code.address_of(f"tilewright_{name}")


def raise_no_memory(code: Function) -> None:
    code.call("PyErr_SetObject", None, known_object(code, "MemoryError"), known_object(code, "no_room"))


def retain(obj: Value) -> Value:
    obj.code.call("Py_IncRef", None, obj)
    return obj


def release(obj: Value) -> None:
    """Null is allowed."""
    obj.code.call("Py_DecRef", None, obj)


def tuple_item(obj: Value, position: Operand) -> Value:
    """A borrowed reference."""
    return obj.code.call("PyTuple_GetItem", POINTER, obj, position)


def type_of(obj: Value) -> Value:
    return obj.at(TYPE).load(POINTER)


def data_of(array: Value) -> Value:
    return array.at(DATA).load(POINTER)


def are_equal(left: Value, right: Value) -> Value:
    """False, with an exception set, if the comparison raises."""
    code = left.code
    return code.call("PyObject_RichCompareBool", I32, left, right, code.constant(EQUAL, I32)).eq(1)


def new_array(dtype: Value, ndim: Operand, shape: Value, strides: Value, data: Value) -> Value:
    """A new reference, or null. Where `data` is null, NumPy allocates it."""
    code = dtype.code
    flags = data.eq(0).select(code.constant(0, I32), WRITEABLE)
    layout = (code.value(ndim, I64).to(I32), shape, strides)
    kind = known_object(code, "ndarray")
    return code.call("PyArray_NewFromDescr", POINTER, kind, retain(dtype), *layout, data, flags, null(code))
