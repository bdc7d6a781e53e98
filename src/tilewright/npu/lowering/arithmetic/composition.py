"""Replaces the operators that neither the vector unit nor the scalar pipe has."""

import functools
from collections.abc import Callable

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Apply, Constant, Expr
from tilewright.npu.lowering.arithmetic import functions, trigonometry
from tilewright.npu.lowering.arithmetic.terms import Term, call, where, with_sign

# The scalar pipe borrows the vector unit for these.
VECTOR_ONLY = frozenset(("exp", "log", "sqrt", "floor", "ceil", "trunc", "rint"))


def _rounded_up(a: Term, b: Term) -> Term:
    """Whether truncating a / b gives more than its floor."""
    rest = call("fmod", a, b)
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def _remainder(a: Term, b: Term) -> Term:
    rest = call("fmod", a, b)
    return with_sign(abs(where(_rounded_up(a, b), rest + b, rest)), b)


def _floor_divide(a: Term, b: Term) -> Term:
    """By way of the remainder, as in Python: 1 // 0.1 is 9."""
    whole = call("rint", (a - call("fmod", a, b)) / b - where(_rounded_up(a, b), 1.0, 0.0))
    return where(b.equals(0), a / b, with_sign(abs(whole), a / b))


def _integer_power(base: Term, exponent: Term) -> Term:
    dtype, known = base.expr.dtype, exponent.expr
    bits = int(known.value).bit_length() if isinstance(known, Constant) else 8 * dtype.itemsize
    result = Term(ex.constant(1, dtype))
    for bit in range(bits):
        result, base = where((exponent >> bit & 1).equals(0), result, result * base), base * base
    return result


_ELEMENTARY = {
    functions: "exp2 expm1 log2 log10 log1p tanh sinh cosh arcsinh arccosh arctanh erf erfc cbrt hypot power",
    trigonometry: "sin cos tan arcsin arccos arctan arctan2",
}
_FLOAT_FORMULAS: dict[str, Callable[..., Term]] = {
    **{name: getattr(module, name) for module, names in _ELEMENTARY.items() for name in names.split()},
    "exp_of_non_positive": functions.exp,
    "multiply_add": lambda a, b, c: a * b + c,
    "copysign": lambda magnitude, sign: with_sign(abs(magnitude), sign),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}


@functools.lru_cache(4096)
def composed(value: Expr) -> Expr:
    def rule(expr: Expr) -> Expr:
        if not isinstance(expr, Apply):
            return expr
        formulas = _FLOAT_FORMULAS if dtypes.is_float(expr.dtype) else {"power": _integer_power}
        formula = formulas.get(expr.operator)
        return formula(*map(Term, expr.operands)).expr if formula else expr

    return ex.Rewriter(rule=rule)(value)


def needs_vector_unit(value: Expr) -> bool:
    return any(
        isinstance(expr, Apply) and expr.operator in VECTOR_ONLY for expr in ex.walk([composed(value)])
    )
