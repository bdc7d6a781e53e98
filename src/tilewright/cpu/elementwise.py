"""Generates the element-wise operators, with the meaning that NumPy gives them."""

import functools
import operator as python
from collections.abc import Callable

from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths import (
    casts,
    division,
    error_function,
    exponentials,
    floats,
    integers,
    logarithms,
    powers,
    trigonometry,
)
from tilewright.cpu.maths.support import is_x86
from tilewright.ir.dtypes import DType, kind
from tilewright.machine import Machine

Emitters = dict[str, Callable[..., Value]]


def apply(operator: str, operands: list[Value], dtype: DType, machine: Machine) -> Value:
    """Emits one operator of `ir.operators`, whose result is a `dtype`. It may start new basic blocks.

    The operands have equal lanes, which may hold any bits. Only "cast" and "where" take 16-bit floats.
    """
    if operator == "cast":
        return casts.cast(operands[0], dtype, machine)
    if operator in _BY_MACHINE:
        return _BY_MACHINE[operator](*operands, machine)
    return _BY_KIND[kind(operands[-1].dtype)][operator](*operands)


def _named(*functions: Callable[..., Value]) -> Emitters:
    return {function.__name__: function for function in functions}


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.code.intrinsic(name, x)


def _extreme(name: str, a: Value, b: Value, machine: Machine) -> Value:
    """`maximum` or `minimum`. Like NumPy's, it leaves the choice between 0.0 and -0.0 to the machine."""
    beats, yields = (python.gt, python.le) if name == "maximum" else (python.lt, python.ge)
    choice: Value
    if a.dtype.kind != "f":
        choice = beats(a, b).select(a, b)
    elif not is_x86(machine):
        choice = a.code.intrinsic(name, a, b)
    elif b.is_constant:
        choice = (yields(a, b) | floats.is_nan(b)).select(b, a)
    else:
        # The inner choice is x86's own instruction, which gives `b` if either is NaN. Frozen, it stays so.
        choice = floats.is_nan(a).select(a, beats(a, b).select(a, b).frozen())
    return choice


_BY_MACHINE: Emitters = {
    **{name: functools.partial(_extreme, name) for name in ("maximum", "minimum")},
    **_named(division.floor_divide, division.remainder, division.fmod),
    **_named(trigonometry.sin, trigonometry.cos, trigonometry.tan),
}

_ANY_KIND: Emitters = {
    "add": python.add,
    "subtract": python.sub,
    "multiply": python.mul,
    "negative": python.neg,
    "equal": Value.eq,
    "not_equal": Value.ne,
    "less": python.lt,
    "less_equal": python.le,
    "bitwise_and": python.and_,
    "bitwise_or": python.or_,
    "bitwise_xor": python.xor,
    "invert": python.invert,
    "where": Value.select,
}

_BOOL: Emitters = _ANY_KIND | {"add": python.or_, "multiply": python.and_}

_INTEGER = _ANY_KIND | _named(integers.absolute, integers.left_shift, integers.right_shift, integers.power)

_FLOAT: Emitters = {
    **_ANY_KIND,
    "divide": python.truediv,
    **{name: _intrinsic(name) for name in ("floor", "ceil", "trunc", "rint")},
    **_named(floats.absolute, floats.copysign, floats.signbit, floats.sqrt, floats.multiply_add),
    **_named(floats.sort_key),
    **_named(exponentials.exp, exponentials.exp_of_non_positive, exponentials.exp2, exponentials.expm1),
    **_named(exponentials.sinh, exponentials.cosh, exponentials.tanh),
    **_named(logarithms.log, logarithms.log2, logarithms.log10, logarithms.log1p),
    **_named(logarithms.arcsinh, logarithms.arccosh, logarithms.arctanh),
    **_named(trigonometry.arcsin, trigonometry.arccos, trigonometry.arctan, trigonometry.arctan2),
    **_named(powers.power, powers.cbrt, powers.hypot),
    **_named(error_function.erf, error_function.erfc),
}

_BY_KIND = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
