"""Python's operators on expressions, so that formulas read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import F32, DType, Number

Operand: TypeAlias = "Term | Number"


def call(operator: str, *operands: Operand) -> Term:
    """Numbers take the type of the terms beside them."""
    dtype = next(operand.expr.dtype for operand in operands if isinstance(operand, Term))
    return Term(ex.apply(operator, *(_expression(operand, dtype) for operand in operands)))


def where(condition: Term, chosen: Operand, otherwise: Operand) -> Term:
    dtype = next((side.expr.dtype for side in (chosen, otherwise) if isinstance(side, Term)), F32)
    return Term(ex.apply("where", condition.expr, _expression(chosen, dtype), _expression(otherwise, dtype)))


def _expression(operand: Operand, dtype: DType) -> ex.Expr:
    return operand.expr if isinstance(operand, Term) else ex.constant(operand, dtype)


def _method(operator: str, swapped: bool = False) -> Callable[[Term, Operand], Term]:
    return lambda own, other: call(operator, *((other, own) if swapped else (own, other)))


@dataclass(frozen=True)
class Term:
    expr: ex.Expr

    __add__ = __radd__ = _method("add")
    __mul__ = __rmul__ = _method("multiply")
    __sub__, __rsub__ = _method("subtract"), _method("subtract", swapped=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", swapped=True)
    __lt__, __gt__ = _method("less"), _method("less", swapped=True)
    __le__, __ge__ = _method("less_equal"), _method("less_equal", swapped=True)
    __and__, __or__, __xor__ = _method("bitwise_and"), _method("bitwise_or"), _method("bitwise_xor")
    __lshift__, __rshift__ = _method("left_shift"), _method("right_shift")
    equals, differs = _method("equal"), _method("not_equal")
    at_least, at_most = _method("maximum"), _method("minimum")

    def __neg__(self) -> Term:
        return call("negative", self)

    def __abs__(self) -> Term:
        return call("absolute", self)

    def __invert__(self) -> Term:
        return call("invert", self)

    def to(self, dtype: DType) -> Term:
        return Term(ex.cast(self.expr, dtype))

    @property
    def is_nan(self) -> Term:
        return ~self.equals(self)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Horner's rule, with the lowest power first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def odd_series(x: Term, coefficients: Sequence[float]) -> Term:
    """x + x³ P(x²)."""
    return x * polynomial(x * x, (1.0, *coefficients))


def with_sign(magnitude: Term, sign: Term) -> Term:
    """`magnitude`, negated where `sign` has its sign bit set."""
    return where(call("signbit", sign), -magnitude, magnitude)
