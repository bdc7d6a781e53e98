"""Integers that are known only when the program runs, as `Int`s and as 0-d tensors."""

import functools
import operator
from collections.abc import Callable, Sequence

from tilewright.composites.checks import earlier_effects_on, record, require
from tilewright.composites.constants import is_constant, value_of
from tilewright.composites.guards import decide, decide_equal, example, presume, presume_equal, proved
from tilewright.composites.ranges import integer_bounds
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.control import Scalar
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Full, IndexMap, Iota, Map, Node, View, current_scope

# Integers of this magnitude overflow an int64 when two are added.
HUGE = 1 << 62
INT64_RANGE = -(1 << 63), 1 << 63
DEEPEST_FORMULA = 4


def as_node(value: Int) -> Node:
    return Full(value, (), I64) if isinstance(value, int) else Iota(IndexMap((), (value,)))


def compare(name: str, left: Int, right: Int) -> Node:
    return Map(name, (as_node(left), as_node(right)))


def read(node: Node, low: int, extent: Int, hint: Int | None = None) -> Int:
    """The value of a 0-d integer tensor, which must lie in `range(low, extent)`."""
    return int(value_of(node)) if is_constant(node) else _variable(node, low, extent, hint)


def _variable(node: Node, low: int, extent: Int, hint: Int | None) -> Var:
    source = node if node.dtype == I64 else Map("cast", (node,), I64)
    for other in earlier_effects_on(source):
        if isinstance(other, Scalar):
            variable = other.variable
            if variable.low == low and presume_equal(variable.size, extent):
                return variable
    if hint is not None and any(variable.from_data for variable in sym.free(hint)):
        hint = sym.typical(hint)  # Or each question would go down the whole chain of hints.
    record(scalar := Scalar(source, Var("s", extent, low, hint=hint, from_data=True)))
    return scalar.variable


def fits(value: Int, dtype: dtypes.DType = I64) -> bool:
    least, greatest = map(int, dtypes.limits(dtype))
    return proved(value - least) and proved(greatest - value)


def overflowing(value: Int) -> list[Int]:
    """Which of it, and of the parts that it compares or divides, may outgrow an int64. Sizes never do."""
    if example(value) is not None:
        return []
    pairs = (atom for atom in sym.atoms(value) if isinstance(atom, sym.Pair))
    inner = [part for pair in pairs for part in overflowing(pair.left) + overflowing(pair.right)]
    return inner if fits(value) else [*inner, value]


def as_computed(value: Int, source: Node | None = None) -> Int:
    """What is proved of a formula doesn't hold once it overflows, so such a one becomes a plain int64."""
    return read(source or as_node(value), *INT64_RANGE) if overflowing(value) else shallow(value)


def as_variable(value: Int) -> Int:
    """The value with its bounds, but without its formula."""
    low, high = sym.bounds(value)
    return read(as_node(value), int(max(low, INT64_RANGE[0])), int(min(high + 1, INT64_RANGE[1])))


def nesting(value: Int) -> int:
    pairs = (atom for atom in sym.atoms(value) if isinstance(atom, sym.Pair))
    return max((1 + max(nesting(pair.left), nesting(pair.right)) for pair in pairs), default=0)


def shallow(value: Int) -> Int:
    """Work on a formula grows fast with its nesting, so a long calculation on elements goes in steps."""
    return as_variable(value) if nesting(value) > DEEPEST_FORMULA and example(value) is None else value


def new_dividends(value: Int, result: Int) -> list[Int]:
    """What `result` divides in place of `value`, and may overflow. `x % 7 * 3 % 7` divides `3 * x`."""
    quotients = (atom for atom in sym.atoms(result) if isinstance(atom, sym.Quotient))
    new = (q.left for q in quotients if q not in sym.atoms(value) and not isinstance(q.left - value, int))
    return [dividend for dividend in new if not fits(dividend)] if sym.depth(value) else []


def divided(divide: Callable[[Int, Int], Int], value: Int, divisor: Int) -> Int:
    """A quotient or a remainder by a positive divisor, whose formula overflows only if `value` does."""
    result = divide(value := shallow(value), divisor)
    is_safe = all(presume(HUGE - x) and presume(HUGE + x) for x in new_dividends(value, result))
    return result if is_safe else divide(as_variable(value), divisor)


def first_formula(node: Node) -> Int | None:
    """The first element, if the tensor only views a formula."""
    index: tuple[Int, ...] = (0,) * node.ndim
    while isinstance(node, View):
        index, node = node.map(index), node.source
    return node.formula(index)[0] if isinstance(node, Iota) else None


def as_int(node: Node) -> Int:
    """The value of a 0-d integer or bool tensor, as a formula over the elements that it reads.

    Sums in int32 and int64 are taken not to overflow, which NumPy warns of for scalars.
    """
    formulas: dict[Node, Int] = {}

    def visit(node: Node) -> Int:
        if node not in formulas:
            formula = expand(node)
            if formula is None:
                low, high = integer_bounds(node if node.dtype != dtypes.U64 else Map("cast", (node,), I64))
                formula = read(node, low, high + 1)
            formulas[node] = formula
        return formulas[node]

    def expand(node: Node) -> Int | None:
        match node:
            case Full(value) if value is not None:
                return int(value)
            case Iota() | View():
                return first_formula(node)
            case Map("cast", (source,)) if not dtypes.is_float(source.dtype):
                is_python_int = isinstance(source, Iota) and node.dtype == I32
                return visit(source) if is_python_int or _holds(node.dtype, integer_bounds(source)) else None
            case Map(name, inputs) if name in _ARITHMETIC and node.dtype in (I32, I64):
                operands = [visit(operand) for operand in inputs]
                if name in ("minimum", "maximum", "absolute"):
                    operands = [as_computed(formulas[operand], operand) for operand in inputs]
                if name in ("floor_divide", "remainder") and not presume(operands[1] - 1):
                    return None
                result = _ARITHMETIC[name](*operands)
                is_exact = name != "multiply" or example(result) is not None or fits(result, node.dtype)
                return result if is_exact else None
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
    "floor_divide": functools.partial(divided, operator.floordiv),
    "remainder": functools.partial(divided, operator.mod),
}


def _holds(dtype: dtypes.DType, bounds: sym.Bounds) -> bool:
    least, greatest = dtypes.limits(dtype)
    return least <= bounds[0] and bounds[1] <= greatest


def lesser(left: Int, right: Int) -> Int:
    """`sym.minimum`, which also knows the guards."""
    return left if proved(right - left) else right if proved(left - right) else sym.minimum(left, right)


def greater(left: Int, right: Int) -> Int:
    return -lesser(-left, -right)


def _is_raised_now(tested: Int) -> bool:
    """Whether a failed test of this integer is an error already. A loop or a branch may never run."""
    return isinstance(tested, int) or (current_scope() is None and example(tested) is not None)


def ensure(condition: Int, error: type[Exception], message: str) -> bool:
    """Raises unless `condition >= 0`. Returns whether that is settled before the program runs."""
    if presume(condition):
        return True
    if _is_raised_now(condition):
        # The user may catch the error, so the program holds only for calls that raise it.
        decide(condition)
        raise error(message)
    require(compare("less_equal", 0, condition), error, message)
    return False


def at_least(least: int, value: Int, error: type[Exception], message: str) -> Int:
    """`value`, once it is known not to be less than `least`."""
    return value if ensure(value - least, error, message) else after_checks(value, least, value)


def after_checks(value: Int, least: int, greatest: Int) -> Int:
    """A variable for a value that only earlier checks keep in range. Its views can't run before them."""
    return _variable(as_node(value), least, greatest + 1, None)


def as_size(value: Int) -> Int:
    """`max(value, 0)`, in the one form that slices, ranges and new arrays share."""
    value = sym.absorbed(sym.maximum(sym.absorbed(value), 0))
    # An element may hold any int64, and sums and products of sizes must not overflow.
    if example(value) is not None or sym.bounds(value)[1] < HUGE or proved(HUGE - 1 - value):
        return value
    ensure(sym.LARGEST_SIZE - value, ValueError, "array is too big")
    return sym.minimum(value, sym.LARGEST_SIZE)


def same_size(left: Int, right: Int, message: str, error: type[Exception] = ValueError) -> Int:
    """Raises unless two sizes are equal. Returns one that is in bounds for both even before that test."""
    if left == right or presume_equal(left, right):
        return simpler(left, right)
    if _is_raised_now(left - right):
        decide_equal(left, right)
        raise error(message)
    require(compare("equal", left, right), error, message)
    return lesser(left, right)


def same_shape(
    shapes: Sequence[Sequence[Int]], message: str, error: type[Exception] = ValueError
) -> tuple[Int, ...]:
    if len(set(map(len, shapes))) > 1:
        raise error(message)
    common = functools.partial(same_size, message=message, error=error)
    return tuple(functools.reduce(common, column) for column in zip(*shapes, strict=True))


def simpler(left: Int, right: Int) -> Int:
    """One of two equal sizes. The choice doesn't depend on their order, so that equal shapes converge."""

    def complexity(size: Int) -> tuple[object, ...]:
        """A known factor lets a reshaped axis be split again."""
        orders = [atom.order for atom in sym.atoms(size)]
        return not isinstance(size, int), -sym.known_divisor(size), not isinstance(size, Var), orders

    return left if left == right else min(left, right, key=complexity)
