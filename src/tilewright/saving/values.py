"""The Python values and classes that a file can describe."""

import collections
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.saving.errors import SaveError, require
from tilewright.saving.records import LARGEST_INT, Record

CLASSES: dict[str, type] = {
    "array": np.ndarray,
    "memmap": np.memmap,
    "bool": bool,
    "int": int,
    "float": float,
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "ordered_dict": collections.OrderedDict,
    "deque": collections.deque,
    "set": set,
    "slice": slice,
    "namespace": SimpleNamespace,
}
CLASS_NAMES = {cls: name for name, cls in CLASSES.items()}
SCALAR_TYPES: dict[type, dtypes.DType] = {dtype.type: dtype for dtype in dtypes.SUPPORTED}


def described(value: Any) -> Record:
    kind = type(value)
    if value is None or value is ...:
        return Record(kind="none" if value is None else "ellipsis")
    if kind in (bool, float) or (kind is int and abs(value) < LARGEST_INT):
        return Record(kind="number", value=value)
    if kind in (str, bytes):
        return Record(kind="text", value=value) if kind is str else Record(kind="bytes", value=value.hex())
    if kind is range:
        return Record(kind="range", start=value.start, stop=value.stop, step=value.step)
    if kind in (tuple, frozenset):
        items = value if kind is tuple else sorted(value, key=repr)
        for item in items:
            described(item)
        return Record(kind=kind.__name__, items=items)
    if kind in SCALAR_TYPES:
        return Record(kind="scalar", dtype=value.dtype, bits=np.asarray(value).tobytes().hex())
    if isinstance(value, np.dtype) and value in dtypes.SUPPORTED:
        return Record(kind="dtype", dtype=value)
    if isinstance(value, type) and value in SCALAR_TYPES:
        return Record(kind="scalar_type", dtype=SCALAR_TYPES[value])
    if isinstance(value, type) and value in CLASS_NAMES:
        return Record(kind="class", type=CLASS_NAMES[value])
    raise SaveError(f"a value of type {kind.__name__}")


def made(record: Record) -> Any:
    match record.kind:
        case "none" | "ellipsis":
            return None if record.kind == "none" else ...
        case "number" | "text":
            return record.value
        case "bytes":
            return bytes.fromhex(record.value)
        case "range":
            return range(record.start, record.stop, record.step)
        case "tuple" | "frozenset":
            return record.items if record.kind == "tuple" else frozenset(record.items)
        case "scalar":
            require(len(record.bits) == 2 * record.dtype.itemsize, "a scalar has the wrong number of bits")
            return np.frombuffer(bytes.fromhex(record.bits), record.dtype)[0]
        case "dtype" | "scalar_type":
            return record.dtype if record.kind == "dtype" else record.dtype.type
    return CLASSES[record.type]
