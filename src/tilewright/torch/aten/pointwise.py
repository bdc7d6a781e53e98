"""Element-wise operators, with PyTorch's promotion of dtypes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._inductor.inductor_prims  # It defines `fma`, which Dynamo writes for some updates in place.

from tilewright import layers
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import BOOL, DType, computed_as
from tilewright.layers.arrays import truncated_quotient
from tilewright.torch.aten.table import F, Rule, cast, lowers
from tilewright.torch.examples import DTYPES, TORCH_DTYPES, dtype_of


def _operand(x: Any, dtype: DType) -> Any:
    """Numbers skip the rounding to 16 bits."""
    if x is None or isinstance(x, str):
        return x
    return cast(cast(x, dtype) if isinstance(x, Tracer) and x.ndim else x, computed_as(dtype))


def pointwise(names: str) -> Callable[[F], F]:
    """Enters a rule whose positional arguments arrive in the dtype that the result is computed in."""

    def enter(rule: F) -> F:
        @lowers(names, with_node=True)
        def promoted(node: Any, *operands: Any, **named: Any) -> Any:
            return rule(*(_operand(x, dtype_of(node)) for x in operands), **named)

        return rule

    return enter


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor ceil copysign cos cosh exp exp2 expm1 floor floor_divide
    fmax fmin fmod gcd hypot lcm log log10 log1p log2 maximum minimum pow reciprocal remainder
    sin sinh sqrt tan tanh trunc"""
_RULES: dict[str, Rule] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "__lshift__": np.left_shift,
    "__rshift__": np.right_shift,
    "elu": lambda x, alpha=1, scale=1, inner=1: np.where(x > 0, x, alpha * np.expm1(x * inner)) * scale,
    "erf": layers.erf,
    "erfc": layers.erfc,
    "prims::fma": lambda x, y, z: x * y + z,
    "gelu": lambda x, approximate="none": layers.gelu(x, approximate == "tanh"),
    "hardtanh": lambda x, low=-1, high=1: np.clip(x, low, high),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, x * slope),
    "mul": np.multiply,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "round.default round.decimals": np.round,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": layers.sigmoid,
    "sign": lambda x: x if x.dtype == BOOL else cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "silu": layers.silu,
}
for _names, _rule in _RULES.items():
    pointwise(_names)(_rule)


def scaled(x: Any, factor: Any) -> Any:
    return x if type(factor) in (int, float) and factor == 1 else x * cast(factor, x.dtype)


def _with_alpha(combine: Rule, node: Any, x: Any, y: Any, alpha: Any = 1) -> Any:
    return combine(_operand(x, dtype_of(node)), scaled(_operand(y, dtype_of(node)), alpha))


lowers("add", with_node=True)(functools.partial(_with_alpha, np.add))
lowers("sub", with_node=True)(functools.partial(_with_alpha, np.subtract))


@lowers("div true_divide.Tensor", with_node=True)
def divide(node: Any, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    x, y = _operand(x, dtype := dtype_of(node)), _operand(y, dtype)
    if rounding_mode == "trunc":
        return truncated_quotient(x, y) if dtype.kind in "iu" else np.trunc(cast(x / y, dtype))
    return x // y if rounding_mode == "floor" else x / y


@pointwise("clamp")
def clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


pointwise("clamp_min")(np.maximum)
pointwise("clamp_max")(np.minimum)


@lowers("where.self", with_node=True)
def where(node: Any, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, cast(x, dtype_of(node)), cast(y, dtype_of(node)))


def _sample(x: Any) -> Any:
    """What PyTorch promotes as it would `x`."""
    if isinstance(x, Tracer):
        return torch.empty([1][: x.ndim], dtype=TORCH_DTYPES[x.dtype], device="cpu")
    return x.__class__(1)


def _compare(comparison: Rule, x: Any, y: Any) -> Any:
    common = DTYPES[torch.result_type(_sample(x), _sample(y))]
    return comparison(cast(x, common), cast(y, common))


_COMPARISONS = "eq equal", "ne not_equal", "lt less", "le less_equal", "gt greater", "ge greater_equal"
for _name, _ufunc in map(str.split, _COMPARISONS):
    lowers(_name)(functools.partial(_compare, getattr(np, _ufunc)))
for _name in ("isinf", "isnan", "logical_and", "logical_not", "logical_or", "logical_xor", "signbit"):
    lowers(_name)(getattr(np, _name))
