"""Integers that are known only when the program runs, as `Int`s and as 0-d tensors."""

import operator
from collections.abc import Callable, Sequence

from tilewright.composites.checks import earlier_effects, record, require
from tilewright.composites.constants import integer_bounds, is_constant, same_value, value_of
from tilewright.composites.guards import decide, decide_equal, example, proved
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.control import Scalar
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Full, IndexMap, Iota, Map, Node, View, current_scope

__all__ = ["as_int", "as_node", "decide", "read", "require", "same_size"]


def as_node(value: Int) -> Node:
    return Full(value, (), I64) if isinstance(value, int) else Iota(IndexMap((), (value,)))


def compare(operator: str, left: Int, right: Int) -> Node:
    return Map(operator, (as_node(left), as_node(right)))


def read(node: Node, low: int, extent: Int, hint: int | None = None) -> Int:
    """The value of a 0-d integer tensor, which must lie in `range(low, extent)`."""
    if is_constant(node):
        return int(value_of(node))
    source = node if node.dtype == I64 else Map("cast", (node,), I64)
    for other in earlier_effects():
        alike = isinstance(other, Scalar) and (other.variable.low, other.variable.extent) == (low, extent)
        if alike and isinstance(other, Scalar) and same_value(other.source, source):
            return other.variable
    record(scalar := Scalar(source, Var("s", extent, low, hint=hint)))
    return scalar.variable


def as_int(node: Node) -> Int:
    """The value of a 0-d integer or bool tensor, as a formula over the elements that it reads.

    Arithmetic in int32 and int64 is taken not to overflow, which NumPy warns of for scalars.
    """
    formulas: dict[Node, Int] = {}

    def visit(node: Node) -> Int:
        if node not in formulas:
            formula = expand(node)
            if formula is None:
                low, high = integer_bounds(node if node.dtype != dtypes.U64 else Map("cast", (node,), I64))
                formula = read(node, int(low), int(high) + 1)
            formulas[node] = formula
        return formulas[node]

    def expand(node: Node) -> Int | None:
        match node:
            case Iota(formula):
                return formula.index[0]
            case View(Iota(formula), map):
                return formula(map.index)[0]
            case Map("cast", (source,)) if not dtypes.is_float(source.dtype):
                is_python_int = isinstance(source, Iota) and node.dtype == I32
                return visit(source) if is_python_int or _holds(node.dtype, integer_bounds(source)) else None
            case Map(operator, inputs) if operator in _ARITHMETIC and node.dtype in (I32, I64):
                operands = [visit(operand) for operand in inputs]
                if operator in ("floor_divide", "remainder") and not decide(operands[1] - 1):
                    return None
                return _ARITHMETIC[operator](*operands)
        return None

    return visit(node)


_ARITHMETIC: dict[str, Callable[..., Int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": lambda value: sym.maximum(value, -value),
    "minimum": sym.minimum,
    "maximum": sym.maximum,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}


def _holds(dtype: dtypes.DType, bounds: sym.Bounds) -> bool:
    least, greatest = dtypes.limits(dtype)
    return least <= bounds[0] and bounds[1] <= greatest


def lesser(left: Int, right: Int) -> Int:
    """`sym.minimum`, which also knows the guards."""
    return left if proved(right - left) else right if proved(left - right) else sym.minimum(left, right)


def greater(left: Int, right: Int) -> Int:
    return -lesser(-left, -right)


def _may_be_skipped(failing: Int) -> bool:
    """A size that fails a test in a loop or a branch is no error yet: that body may never run."""
    return current_scope() is not None and not isinstance(failing, int)


def ensure(condition: Int, error: type[Exception], message: str) -> bool:
    """Raises unless `condition >= 0`. Returns whether that is settled before the program runs."""
    if _may_be_skipped(condition) and (example(condition) or 0) < 0:
        verdict = None
    elif (verdict := decide(condition)) is False and not _may_be_skipped(condition):
        raise error(message)
    if not verdict:
        require(compare("less_equal", 0, condition), error, message)
    return bool(verdict)


def same_size(left: Int, right: Int, message: str, error: type[Exception] = ValueError) -> Int:
    """Raises unless two sizes are equal. Returns one that is in bounds for both even before that test."""
    if left == right:
        return left
    verdict = decide_equal(left, right)
    if verdict:
        return simpler(left, right)
    if verdict is False and not _may_be_skipped(left - right):
        raise error(message)
    require(compare("equal", left, right), error, message)
    return lesser(left, right)


def same_shape(left: Sequence[Int], right: Sequence[Int], message: str) -> tuple[Int, ...]:
    if len(left) != len(right):
        raise ValueError(message)
    return tuple(same_size(a, b, message) for a, b in zip(left, right, strict=True))


def simpler(left: Int, right: Int) -> Int:
    """One of two equal sizes. The choice doesn't depend on their order, so that equal shapes converge."""

    def complexity(size: Int) -> tuple[object, ...]:
        return not isinstance(size, int), not isinstance(size, Var), [atom.order for atom in sym.atoms(size)]

    return min(left, right, key=complexity)
