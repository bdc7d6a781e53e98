"""Brings a tile's arithmetic into the vector unit's two working types.

Floats work as float32, and bools as 0.0 and 1.0. Integers work as int32 if their bounds allow. What can't
be converted is left as it is, under a cast: the scalar pipe will compute it element by element.
"""

import functools
from collections.abc import Collection

from tilewright.ir import dtypes, ranges
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F32, I32, DType
from tilewright.ir.expressions import Apply, Constant, Element, Expr, Guarded, NonNegative
from tilewright.ir.operators import OPERATORS
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.arithmetic.terms import Term, call, where

_ON_BOOLS = {
    **dict.fromkeys(("add", "bitwise_or", "maximum"), "maximum"),
    **dict.fromkeys(("multiply", "bitwise_and", "minimum"), "minimum"),
}
_DIVISIONS = ("floor_divide", "remainder")


def working_type(dtype: DType) -> DType:
    return I32 if dtype.kind in "iu" else F32


def can_work(value: Expr) -> bool:
    return value.dtype.kind not in "iu" or ranges.within(ranges.value_range(value), I32)


def on_bools(operator: str) -> str:
    """The operator that does the same to 0.0 and 1.0."""
    return _ON_BOOLS.get(operator, operator)


class Narrowing:
    """For values over a tile's `variables`. A bool remains only as a comparison of floats under a `where`."""

    def __init__(self, variables: Collection[Var]) -> None:
        self._variables = variables
        self.working = functools.cache(self._working)

    def __call__(self, value: Expr) -> Expr:
        return self.working(value).expr

    def _working(self, value: Expr) -> Term:
        if isinstance(value, Element | Guarded) or value.free.isdisjoint(self._variables):
            return self._as_it_is(value)
        if isinstance(value, Apply) and not all(map(can_work, value.operands)):
            return self._as_it_is(value)
        match value:
            case Apply("where", (condition, chosen, otherwise)):
                return self._chosen(condition, self.working(chosen), self.working(otherwise))
            case Apply(operator, operands) if value.dtype == BOOL and operator in _ON_BOOLS:
                return call(on_bools(operator), *map(self.working, operands))
            case _ if value.dtype == BOOL:
                return self._chosen(value, *(Term(ex.constant(number, F32)) for number in (1, 0)))
            case Apply("cast", (source,), dtype) if dtypes.is_float(dtype):
                return self.working(source).to(F32).to(dtype).to(F32)
            case Apply(operator, operands, dtype) if dtypes.is_float(dtype):
                return call(operator, *map(self.working, operands))
            case Apply():
                return self._integer(value)
        return self._as_it_is(value)

    def _as_it_is(self, value: Expr) -> Term:
        return Term(value).to(working_type(value.dtype))

    def _integer(self, value: Apply) -> Term:
        operands, last = [self.working(operand) for operand in value.operands], value.operands[-1]
        if value.operator == "cast":
            result = operands[0].to(I32)
        elif value.operator == "absolute":
            result = operands[0].at_least(-operands[0])
        elif value.operator == "invert":
            result = -1 - operands[0]
        elif value.operator in _DIVISIONS and _divides_in_float(value):
            quotient = call("floor", operands[0].to(F32) / operands[1].to(F32)).to(I32)
            result = quotient if value.operator == "floor_divide" else operands[0] - quotient * operands[1]
        elif value.operator.endswith("shift") and not (isinstance(last, Constant) and 0 <= last.value < 32):
            return self._as_it_is(value)
        else:
            result = call(value.operator, *operands)
        spare = 32 - 8 * value.dtype.itemsize
        if spare <= 0 or ranges.within(ranges.unwrapped_range(value), value.dtype):
            return result
        return result << spare >> spare if value.dtype.kind == "i" else result & dtypes.limits(value.dtype)[1]

    def _chosen(self, condition: Expr, chosen: Term, otherwise: Term) -> Term:
        match condition:
            case Apply("invert", (opposite,)):
                return self._chosen(opposite, otherwise, chosen)
            case Apply("bitwise_xor", operands):
                return self._chosen(ex.apply("not_equal", *operands), chosen, otherwise)
            case Apply("cast", (source,)):
                return self._chosen(Term(source).differs(0).expr, chosen, otherwise)
            case Apply("not_equal", operands):
                return self._chosen(ex.apply("equal", *operands), otherwise, chosen)
            case Apply("signbit", (source,)):
                return where(call("signbit", self.working(source)), chosen, otherwise)
            case NonNegative(integer):
                # Only the part that varies must be exact: rounding can't carry the rest across it.
                fixed, varying = sym.split(integer, self._variables)
                if ranges.is_exact_in_float(sym.bounds(2 * varying)):
                    least = Term(ex.index(-fixed)).to(F32)
                    return where(Term(ex.index(varying)).to(F32) >= least, chosen, otherwise)
            case Apply(operator, (a, b)) if OPERATORS[operator].predicate and can_work(a) and can_work(b):
                return self._compared(operator, a, b, chosen, otherwise)
        is_mask = isinstance(condition, NonNegative)
        number = self._as_it_is(condition) if is_mask else self.working(condition)
        return where(number > 0, chosen, otherwise)

    def _compared(self, operator: str, a: Expr, b: Expr, chosen: Term, otherwise: Term) -> Term:
        left, right = self.working(a), self.working(b)
        if left.expr.dtype == F32 or any(ranges.is_exact_in_float(_doubled(side)) for side in (a, b)):
            return where(call(operator, left.to(F32), right.to(F32)), chosen, otherwise)
        # Even a difference that wraps is zero only between equals.
        if operator == "less":
            return where((left.at_least(right) - left).to(F32).equals(0), otherwise, chosen)
        difference = left - right if operator == "equal" else left.at_least(right) - right
        return where(difference.to(F32).equals(0), chosen, otherwise)


def _doubled(value: Expr) -> sym.Bounds:
    low, high = ranges.value_range(value)
    return 2 * low, 2 * high


def _divides_in_float(division: Apply) -> bool:
    """Whether no quotient can round to the next integer, and the divisor is never zero."""
    dividend, divisor = map(_doubled, division.operands)
    return ranges.is_exact_in_float(dividend) and ranges.is_exact_in_float(divisor) and divisor[0] > 0
