"""Constants, casts and element-wise operators in Triton, with NumPy's meaning."""

import math

import numpy as np

from tilewright.cuda.codegen.tensors import type_name
from tilewright.ir import dtypes
from tilewright.ir.dtypes import BF16, BOOL, F32, F64, I32, I64, U32, U64, DType
from tilewright.ir.expressions import Constant

LIBDEVICE = {
    **{
        name: name
        for name in [
            "floor",
            "ceil",
            "trunc",
            "rint",
            "copysign",
            "fmod",
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
        ]
    },
    **{name: name for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "hypot", "erf", "erfc"]},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "power": "pow",
    "sqrt": "sqrt_rn",
    "exp_of_non_positive": "exp",
}
_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
# By operator, and then the operands' dtype or its kind. The operands are {0}, {1} and {2}.
_SPECIAL = {
    ("add", "b"): "({0} | {1})",
    ("maximum", "b"): "({0} | {1})",
    ("multiply", "b"): "({0} & {1})",
    ("minimum", "b"): "({0} & {1})",
    ("less", "b"): "(~{0} & {1})",
    ("less_equal", "b"): "(~{0} | {1})",
    ("negative", "f"): "({0} * -1.0)",  # Triton's minus subtracts from 0, which loses the sign of 0.
    ("divide", "float32"): "tl.div_rn({0}, {1})",
    ("divide", "f"): "({0} / {1})",
    ("sqrt", "float32"): "tl.sqrt_rn({0})",
    ("exp_of_non_positive", "float32"): "tl.exp2({0} * 1.4426950408889634)",
    ("signbit", "float32"): "({0}.to(tl.int32, bitcast=True) < 0)",
    ("signbit", "f"): "({0}.to(tl.int64, bitcast=True) < 0)",
    ("sort_key", "float32"): "sort_key({0}, tl.uint32)",
    ("sort_key", "f"): "sort_key({0}, tl.uint64)",
    ("floor_divide", "f"): "float_floor_divide({0}, {1})",
    ("remainder", "f"): "float_remainder({0}, {1})",
}
_COMMON = {
    "negative": "(-{0})",
    "invert": "(~{0})",
    "absolute": "tl.abs({0})",
    "where": "tl.where({0}, {1}, {2})",
    "multiply_add": "tl.fma({0}, {1}, {2})",
    **{name: f"{name}({{0}}, {{1}})" for name in ("maximum", "minimum", "left_shift", "right_shift")},
}
# These give a bare float32 or int32 number the right type.
_TAKE_NUMBERS = {"where", "multiply_add", "maximum", "minimum", "divide", *_INFIX}
_BOOL_REDUCERS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}


def template(operator: str, dtype: DType, arity: int) -> str:
    """`dtype` is that of the last operand."""
    kind = dtypes.kind(dtype)
    if special := _SPECIAL.get((operator, dtype.name)) or _SPECIAL.get((operator, kind)):
        return special
    if operator in _INFIX:
        return f"({{0}} {_INFIX[operator]} {{1}})"
    if operator in _COMMON:
        return _COMMON[operator]
    function = f"libdevice.{LIBDEVICE[operator]}" if kind == "f" else f"integer_{operator}"
    return f"{function}({', '.join(f'{{{place}}}' for place in range(arity))})"


def combiner(reducer: str, dtype: DType) -> str:
    """The library's function for a reduction."""
    return _BOOL_REDUCERS.get(reducer, reducer) if dtype == BOOL else reducer


def literal(constant: Constant, operator: str = "", shape: tuple[int, ...] = ()) -> str:
    """A bare number where `operator` would give it the right type, and else a tensor of `shape`."""
    dtype, name = constant.dtype, type_name(constant.dtype)
    if not dtypes.is_float(dtype):
        number, is_bare = f"({int(constant.value)})", dtype == I32
    elif dtype.itemsize == 2 or (constant.value == 0 and np.signbit(constant.value)):
        bits, unsigned = int.from_bytes(constant.bits, "little"), type_name(dtypes.unsigned_like(dtype))
        return f"tl.full({shape}, {bits:#x}, {unsigned}).to({name}, bitcast=True)"
    else:
        value = float(constant.value)
        number = f"({constant.value})" if math.isfinite(value) else f'float("{value}")'
        # Triton would take the shortest text of an extreme value for a float64.
        is_bare = dtype == F32 and (value == 0 or not math.isfinite(value) or 1e-37 < abs(value) < 1e38)
        number = number if is_bare or not math.isfinite(value) else repr(value)
    is_bare |= operator in _INFIX and dtype.kind == "i"
    return number if is_bare and operator in _TAKE_NUMBERS else f"tl.full({shape}, {number}, {name})"


def cast(text: str, source: DType, dtype: DType) -> str:
    if source == dtype:
        return text
    if source != (wide := dtypes.computed_as(source)):
        return cast(f"tl.cast({text}, tl.float32)", wide, dtype)
    if dtype == BOOL:
        return f"({text} != 0)"
    if dtype != dtypes.computed_as(dtype) and source != F32:
        is_exact = source.itemsize < 4
        text = cast(text, source, F32) if is_exact else f"round_to_odd({cast(text, source, F64)})"
    if dtypes.is_float(source) and dtype.kind in "iu" and dtype != U64:
        # As NumPy does on x86: through a signed type that holds the value, and then wrapping round.
        signed = I64 if dtype in (I64, U32) else I32
        return cast(f"{text}.to({type_name(signed)})", signed, dtype)
    return f"tl.cast({text}, tl.bfloat16)" if dtype == BF16 else f"{text}.to({type_name(dtype)})"
