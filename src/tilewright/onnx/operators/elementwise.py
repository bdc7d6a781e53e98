"""Arithmetic, comparisons, casts and activations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright import layers
from tilewright.ir import dtypes
from tilewright.layers.arrays import per_channel, truncated_quotient, widened
from tilewright.onnx.table import define, operator
from tilewright.onnx.tensors import dtype_of


def cast(x: Any, dtype: dtypes.DType) -> Any:
    return x.astype(dtype, copy=False)


def _divide(a: Any, b: Any) -> Any:
    return a / b if dtypes.is_float(a.dtype) else truncated_quotient(a, b)


def _power(a: Any, b: Any) -> Any:
    """The result has the base's dtype, whatever the exponent's."""
    if dtypes.is_float(a.dtype):
        return cast(widened(a) ** cast(b, dtypes.computed_as(a.dtype)), a.dtype)
    if dtypes.is_float(b.dtype):
        return cast(cast(a, dtypes.F64) ** cast(b, dtypes.F64), a.dtype)
    # A negative power leaves only 1 and -1.
    return np.where((b < 0) & (np.abs(a) != 1), 0, a ** cast(np.abs(b), a.dtype))


def _unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Before opset 7, the second operand could be lined up with the first from any `axis`."""

    def apply(a: Any, b: Any, broadcast: int = 0, axis: int | None = None) -> Any:
        if broadcast and axis is not None:
            b = b.reshape((*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim)))
        return function(a, b)

    return apply


def _variadic(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _activation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rounds a 16-bit float only at the end."""
    return functools.wraps(function)(
        lambda x, **attributes: cast(function(widened(x), **attributes), x.dtype)
    )


_UNARY: dict[str, Callable[[Any], Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": layers.erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Div": _divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Pow": _power,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}
ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "Celu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x / alpha), x),
    "Elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "Gelu": lambda x, approximate: layers.gelu(x, approximate == "tanh"),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Relu": lambda x: np.maximum(x, 0),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x < 0, alpha * np.expm1(x), x),
    "Shrink": lambda x, bias, lambd: np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)),
    "Sigmoid": lambda x: layers.sigmoid(x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Swish": lambda x, alpha: x * layers.sigmoid(alpha * x),
    "Tanh": lambda x: np.tanh(x),
    "ThresholdedRelu": lambda x, alpha: np.where(x > alpha, x, 0),
}

define(**{name: _unary(function) for name, function in _UNARY.items()})
define(**{name: _binary(function) for name, function in _BINARY.items()})
define(**{name: _activation(function) for name, function in ACTIVATIONS.items()})
define(
    Max=_variadic(np.maximum),
    Min=_variadic(np.minimum),
    Sum=_variadic(np.add),
    Mean=lambda *operands: cast(functools.reduce(np.add, operands) / len(operands), operands[0].dtype),
    Mod=lambda a, b, fmod: np.fmod(a, b) if fmod else np.remainder(a, b),
    BitShift=lambda x, count, direction: x << count if direction == "LEFT" else x >> count,
    Where=lambda condition, a, b: np.where(condition, a, b),
    Identity=lambda x: x,
    CastLike=lambda x, like: cast(x, like.dtype),
)
operator("Cast", since=6)(lambda x, to: cast(x, dtype_of(to)))
operator("PRelu")(
    lambda x, slope: np.where(x < 0, x * (per_channel(slope, x) if slope.ndim == 1 else slope), x)
)
operator("PRelu", since=7)(lambda x, slope: np.where(x < 0, x * slope, x))


@operator("IsInf")
def is_infinite(x: Any, detect_negative: int, detect_positive: int) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Clip")
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    raised = x if min is None else np.maximum(x, min)
    return raised if max is None else np.minimum(raised, max)
