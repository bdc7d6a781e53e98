"""The element-wise operators: each one's types, reference value and cost, together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir.dtypes import BOOL, DType, Number


@dataclass(frozen=True)
class Operator:
    """All operands share one dtype, of a kind in `kinds`. `cost` counts vector instructions.

    Three operators bend that rule: `where` takes a bool first, `cast` gives any type, and `sort_key` gives
    the unsigned integer of its operand's width.
    """

    name: str
    arity: int
    kinds: str
    cost: float
    reference: Callable[..., Any]
    predicate: bool = False

    def result_type(self, operands: tuple[DType, ...]) -> DType:
        alike = operands[1:] if self.name == "where" else operands
        fits = len(operands) == self.arity and len(set(alike)) == 1 and dtypes.kind(alike[0]) in self.kinds
        if not fits or (self.name == "where" and operands[0] != BOOL):
            raise TypeError(f"{self.name} can't take ({', '.join(map(str, operands))})")
        if self.name == "sort_key":
            return dtypes.unsigned_like(alike[0])
        return BOOL if self.predicate else alike[0]


def _like_numpy(names: str, kinds: str, cost: float, predicate: bool = False) -> list[Operator]:
    """Operators that mean what NumPy's ufuncs of the same names do."""
    ufuncs = [getattr(np, name) for name in names.split()]
    return [
        Operator(name, u.nin, kinds, cost, u, predicate)
        for name, u in zip(names.split(), ufuncs, strict=True)
    ]


def _through_float64(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda x: np.vectorize(function, otypes=[np.float64])(x).astype(x.dtype)


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    return (a.astype(np.float64) * b + c).astype(a.dtype)


def _sort_key(x: Any) -> Any:
    bits = np.asarray(x + 0).view(dtypes.unsigned_like(x.dtype))
    greatest = np.iinfo(bits.dtype).max
    return np.where(np.isnan(x), greatest, np.where(x < 0, ~bits, bits | (greatest // 2 + 1)))


OPERATORS = {
    operator.name: operator
    for operator in [
        # On bools, add and maximum are "or", and multiply and minimum are "and".
        *_like_numpy("add multiply", "biuf", 1),
        *_like_numpy("maximum minimum", "biuf", 2),
        *_like_numpy("subtract negative absolute", "iuf", 1),
        *_like_numpy("equal not_equal less less_equal", "biuf", 1, predicate=True),
        *_like_numpy("bitwise_and bitwise_or bitwise_xor invert", "biu", 1),
        *_like_numpy("left_shift right_shift", "iu", 2),
        *_like_numpy("floor_divide remainder fmod", "iuf", 30),
        *_like_numpy("floor ceil trunc rint copysign", "f", 1),
        *_like_numpy("signbit", "f", 1, predicate=True),
        *_like_numpy("divide sqrt", "f", 8),
        *_like_numpy("exp exp2", "f", 17),
        *_like_numpy("expm1 log log2 log10 log1p tanh", "f", 19),
        *_like_numpy("sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh cbrt", "f", 28),
        *_like_numpy("arctan2 hypot", "f", 24),
        # An integer exponent is never negative: front ends check that first.
        *_like_numpy("power", "iuf", 70),
        # Cheaper than exp, as it can't overflow: its operand is never positive.
        Operator("exp_of_non_positive", 1, "f", 11, np.exp),
        Operator("erf", 1, "f", 25, _through_float64(math.erf)),
        Operator("erfc", 1, "f", 54, _through_float64(math.erfc)),
        Operator("multiply_add", 3, "f", 1, _multiply_add),
        # Integers in the order that floats sort in: the zeros are equal, and so are NaNs, which come last.
        Operator("sort_key", 1, "f", 6, _sort_key),
        Operator("where", 3, "biuf", 1, np.where),
        Operator("cast", 1, "biuf", 1, np.asarray),
    ]
}

REDUCERS = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


def identity(reducer: str, dtype: DType) -> Number:
    """The value that leaves a reduction unchanged."""
    least, greatest = dtypes.limits(dtype)
    all_ones = -1 if dtype.kind == "i" else greatest
    return {"multiply": 1, "maximum": least, "minimum": greatest, "bitwise_and": all_ones}.get(reducer, 0)


def reference_value(name: str, operands: list[Any], dtype: DType) -> Any:
    """What the operator gives on NumPy arrays."""
    with np.errstate(all="ignore"):
        return np.asarray(OPERATORS[name].reference(*operands)).astype(dtype, copy=False)
