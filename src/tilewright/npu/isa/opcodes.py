"""The opcodes: each one's pipe, operands, types, PTO spelling, meaning and cost, together."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir.dtypes import BF16, F16, F32, I8, I16, I32, I64, U8, U16, U32, DType
from tilewright.npu.isa import meanings

Pipe: TypeAlias = Literal["S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"]
PIPES: tuple[Pipe, ...] = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
Types: TypeAlias = Mapping[str, frozenset[DType]]


@dataclass(frozen=True)
class Opcode:
    """`form` gives the shape of the target and then of each source, as in "rc = rc, 1r".

    A letter is a size that the operands must agree on, `b` is the bytes in a mask of `c` bits, `s` is a
    scalar and `g` is a region of global memory. `types` lists, by instruction set, what the first source
    that isn't a mask or a sum may hold. A vector opcode takes `fixed_cycles`, and `repeat_cycles` for every
    256 bytes. `scratch` is the kind of working space that the 910B needs for it.
    """

    name: str
    pipe: Pipe
    form: str
    types: Types
    spelling: str
    meaning: Callable[..., Any]
    repeat_cycles: float = 0
    fixed_cycles: float = 0
    attributes: str = ""
    scratch: Literal["", "source", "target", "turned", "small"] = ""

    @property
    def shapes(self) -> list[str]:
        return self.form.replace(" =", ",").split(", ")

    @property
    def elementwise(self) -> bool:
        """Whether each element of the target comes from the same place of the sources of its shape."""
        return self.pipe == "V" and self.shapes[0] == "rc"

    @property
    def in_place(self) -> bool:
        """Whether its target may lie exactly where a source of the same shape does."""
        # The assembler refuses the others, and drops a copy onto itself along with the order that it gave.
        if self.name in ("copy", "bitwise_and_scalar", "bitwise_or_scalar"):
            return False
        return (self.elementwise and self.scratch != "target") or self.name == "matmul_add"


def _types(both: tuple[DType, ...], newer: tuple[DType, ...] = ()) -> Types:
    return {"a3": frozenset(both), "a5": frozenset(both + newer)}


_FLOATS = _types((F32, F16))
_NUMBERS = _types((F32, F16, I32, I16))
_ARITHMETIC = _types((F32, F16, I32, I16), (BF16, U32, U16))
_INTEGERS = _types((I32, U32, I16, U16), (I8, U8))
_SHORT_INTEGERS = _types((I16, U16), (I32, U32, I8, U8))
_WORDS = _types((F32, F16, BF16, I32, U32, I16, U16), (I8, U8))
_UP_TO_WORDS = _types((F32, F16, BF16, I32, U32, I16, U16, I8, U8))
_FACTORS = _types((F32, F16, BF16, I8))
_ANY = _types(tuple(dtype for dtype in dtypes.SUPPORTED if dtype != dtypes.F64))

# What `convert` can do in one step, on either chip.
CONVERSIONS: dict[DType, tuple[DType, ...]] = {
    F32: (F16, BF16, I64, I32, I16),
    F16: (F32, I32, I16, I8, U8),
    BF16: (F32, I32),
    I64: (F32, I32),
    I32: (F32, I64, I16),
    I16: (F32, F16),
    I8: (F16,),
    U8: (F16,),
}


def _vector(
    name: str,
    form: str,
    types: Types,
    spelling: str,
    meaning: Callable[..., Any],
    cycles: tuple[float, float] = (1, 24),
    **more: Any,
) -> Opcode:
    return Opcode(name, "V", form, types, spelling, meaning, *cycles, **more)


def _binary(
    name: str, spelling: str, types: Types, cycles: tuple[float, float], with_scalar: Types | None = None
) -> Iterator[Opcode]:
    """A ufunc on two tiles, and on a tile and a scalar."""
    tiles = _vector(name, "rc = rc, rc", types, f"t{spelling}", getattr(np, name), cycles)
    yield tiles
    scalar = cycles if name == "divide" else (1, 26)
    yield _vector(
        f"{name}_scalar", "rc = rc, s", with_scalar or types, f"t{spelling}s", tiles.meaning, scalar
    )


def _arithmetic(name: str, spelling: str, types: Types, cycles: tuple[float, float]) -> Iterator[Opcode]:
    """Also with a vector that has an element for each row, or for each column."""
    ufunc = getattr(np, name)
    yield from _binary(name, spelling, types, cycles)
    yield _vector(
        f"{name}_per_row", "rc = rc, 1r", types, f"trowexpand{spelling}", lambda x, v: ufunc(x, v.T), cycles
    )
    yield _vector(f"{name}_per_column", "rc = rc, 1c", types, f"tcolexpand{spelling}", ufunc, cycles)


def _reductions(name: str, spelling: str, ufunc: np.ufunc) -> Iterator[Opcode]:
    def along(axis: int) -> Callable[[Any], Any]:
        return lambda x: ufunc.reduce(x, axis, x.dtype)

    yield _vector(f"row_{name}", "1r = rc", _NUMBERS, f"trow{spelling}", along(1), (7, 46), scratch="source")
    yield _vector(f"column_{name}", "1c = rc", _NUMBERS, f"tcol{spelling}", along(0), (2.11, 24))


def _comparisons(name: str, mode: str) -> Iterator[Opcode]:
    meaning, attributes = meanings.comparison(getattr(np, name)), f"cmpMode = #pto<cmp {mode}>"
    # The 910B compares int32 for equality only.
    types = _types((F32, F16, I32) if name == "equal" else (F32, F16), (I32, U32, I16, U16, I8, U8, BF16))
    yield _vector(name, "rb = rc, rc", types, "tcmp", meaning, (2, 23), attributes=attributes)
    yield _vector(f"{name}_scalar", "rb = rc, s", types, "tcmps", meaning, attributes=attributes)


def _rounding(name: str, mode: str) -> Opcode:
    attributes = f"rmode = #pto<round_mode {mode}>"
    return _vector(name, "rc = rc", _types((F32,)), "tcvt", getattr(np, name), attributes=attributes)


def _copy(name: str, pipe: Pipe, form: str, types: Types, spelling: str) -> Opcode:
    return Opcode(name, pipe, form, types, spelling, np.asarray)


def _with_scratch(opcodes: Iterator[Opcode]) -> Iterator[Opcode]:
    return (replace(opcode, scratch="target") for opcode in opcodes)


# The vendor measured add, subtract, multiply, maximum, divide, exp, log, rsqrt and multiply_scalar, and
# modelled row_sum. The others take the figures of their nearest kin.
_TABLE = [
    _copy("load", "MTE2", "rc = g", _ANY, "tload"),
    _copy("store", "MTE3", "g = rc", _ANY, "tstore"),
    _copy("extract", "MTE1", "rc = rc", _FACTORS, "textract"),
    _copy("drain", "FIX", "g = rc", _types((F32, I32)), "tstore"),
    _copy("read", "S", "s = 11", _ANY, "tgetval"),
    _copy("write", "S", "11 = s", _ANY, "tsetval"),
    Opcode("matmul", "M", "mn = mk, kn", _FACTORS, "tmatmul", meanings.product),
    Opcode("matmul_add", "M", "mn = mn, mk, kn", _FACTORS, "tmatmul.acc", meanings.product_added),
    *_arithmetic("add", "add", _ARITHMETIC, (2.11, 24)),
    *_arithmetic("subtract", "sub", _ARITHMETIC, (2.11, 24)),
    *_arithmetic("multiply", "mul", _ARITHMETIC, (2.3, 25)),
    *_arithmetic("divide", "div", _FLOATS, (4.03, 31)),
    *_arithmetic("maximum", "max", _ARITHMETIC, (2.01, 23)),
    *_arithmetic("minimum", "min", _ARITHMETIC, (2.01, 23)),
    *_binary("bitwise_and", "and", _INTEGERS, (2.01, 23), _SHORT_INTEGERS),
    *_binary("bitwise_or", "or", _INTEGERS, (2.01, 23), _SHORT_INTEGERS),
    *_with_scratch(_binary("bitwise_xor", "xor", _INTEGERS, (8, 92), _SHORT_INTEGERS)),
    *_binary("left_shift", "shl", _INTEGERS, (2.01, 23)),
    *_binary("right_shift", "shr", _INTEGERS, (2.01, 23)),
    _vector("scalar_divide", "rc = s, rc", _FLOATS, "tdivs", np.divide, (4.03, 31)),
    _vector("negative", "rc = rc", _NUMBERS, "tneg", np.negative, (1, 26)),
    _vector("absolute", "rc = rc", _types((F32, F16), (I32, I16, I8)), "tabs", np.absolute),
    _vector("invert", "rc = rc", _SHORT_INTEGERS, "tnot", np.invert),
    _vector("exp", "rc = rc", _FLOATS, "texp", np.exp, (2, 31)),
    _vector("log", "rc = rc", _FLOATS, "tlog", np.log, (2, 33)),
    _vector("sqrt", "rc = rc", _FLOATS, "tsqrt", np.sqrt, (2, 31)),
    _vector("rsqrt", "rc = rc", _FLOATS, "trsqrt", lambda x: 1 / np.sqrt(x), (1.07, 24)),
    _vector("copy", "rc = rc", _ANY, "tmov", np.asarray, (0.43, 23)),
    _vector("convert", "rc = rc", _types(tuple(CONVERSIONS)), "tcvt", np.asarray),
    _rounding("rint", "RINT"),
    _rounding("floor", "FLOOR"),
    _rounding("ceil", "CEIL"),
    _rounding("trunc", "TRUNC"),
    *_comparisons("equal", "eq"),
    *_comparisons("not_equal", "ne"),
    *_comparisons("less", "lt"),
    *_comparisons("less_equal", "le"),
    *_comparisons("greater", "gt"),
    *_comparisons("greater_equal", "ge"),
    _vector("select", "rc = rb, rc, rc", _WORDS, "tsel", meanings.select, (2.11, 24), scratch="small"),
    _vector("fill", "rc = s", _types((F32, F16, BF16, I32, I16), (I8,)), "texpands", np.asarray),
    _vector("iota", "1c = s", _types((I32,)), "tci", np.asarray, (2, 50), scratch="small"),
    _vector("expand_per_row", "rc = 1r", _UP_TO_WORDS, "trowexpand", np.transpose),
    _vector("expand_per_column", "rc = 1c", _UP_TO_WORDS, "tcolexpand", np.asarray),
    *_reductions("sum", "sum", np.add),
    *_reductions("product", "prod", np.multiply),
    *_reductions("maximum", "max", np.maximum),
    *_reductions("minimum", "min", np.minimum),
    _vector("transpose", "cr = rc", _UP_TO_WORDS, "ttrans", np.transpose, (4, 46), scratch="turned"),
]
OPCODES = {opcode.name: opcode for opcode in _TABLE}
