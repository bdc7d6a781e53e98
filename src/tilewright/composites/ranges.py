"""Limits on the elements of an integer tensor, found without computing it, which spare indices a check."""

import functools
from typing import TypeAlias

from tilewright.composites.guards import proved
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Checked, Full, Gather, Input, Iota, Map, Node, Reduce, Sort, View

# No element is less than the first or greater than the second.
Limits: TypeAlias = tuple[Int, Int]

# How many operations to look back through, which keeps tracing linear in the program's size.
FARTHEST = 12


def limits(x: Node) -> Limits:
    @functools.cache
    def visit(node: Node, steps: int) -> Limits:
        least, greatest = map(int, dtypes.limits(node.dtype))
        operands = _passed_on(node)
        if steps and not any(dtypes.is_float(operand.dtype) for operand in operands):
            found = _derived(node, [visit(operand, steps - 1) for operand in operands])
            # A value that may wrap round can be anything.
            if found and proved(found[0] - least) and proved(greatest - found[1]):
                return found
        return least, greatest

    return visit(x, FARTHEST)


def integer_bounds(x: Node) -> tuple[int, int]:
    """The limits as plain numbers."""
    (low, high), (least, greatest) = limits(x), dtypes.limits(x.dtype)
    return int(max(least, sym.bounds(low)[0])), int(min(greatest, sym.bounds(high)[1]))


def _passed_on(node: Node) -> list[Node]:
    """The operands whose limits bear on the node's."""
    match node:
        case Map("where", (_, *choices)):
            return choices
        case Map(_, inputs) if node.dtype != dtypes.BOOL:
            return list(inputs)
        case View(source) | Gather(source) | Checked(source) | Reduce("minimum" | "maximum", source):
            return [source]
    return []


def _derived(node: Node, operands: list[Limits]) -> Limits | None:
    match node:
        case Full(value) if value is not None:
            return int(value), int(value)
        case Input(Buffer(data=data)) if data is not None and data.size:
            return int(data.min()), int(data.max())
        case Iota(formula):
            (entry,), axes = formula.index, sym.variables(formula.axes)
            low, high = (sym.extreme(entry, axes, greatest) for greatest in (False, True))
            if low is not None and high is not None:
                return low, high
            return _whole(sym.bounds(entry))
        case Sort(keys):
            return 0, keys.shape[-1] - 1
        case View() | Gather():
            return operands[0]
        case Checked():
            return _either(operands[0], (0, 0))
        case Reduce(_, source, axes) if operands and all(proved(source.shape[axis] - 1) for axis in axes):
            return operands[0]
        case Map(operator) if operands:
            return _of_operator(operator, operands)
    return None


def _of_operator(operator: str, operands: list[Limits]) -> Limits | None:
    (a, b), (c, d) = operands[0], operands[-1]
    match operator:
        case "cast":
            return a, b
        case "where":
            return _either((a, b), (c, d))
        case "minimum":
            return sym.minimum(a, c), sym.minimum(b, d)
        case "maximum":
            return sym.maximum(a, c), sym.maximum(b, d)
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "multiply" if proved(a) and proved(c):
            return a * c, b * d
        case "remainder" if proved(c):
            return 0, sym.maximum(0, d - 1)
        case "floor_divide" if isinstance(c, int) and c == d and c > 0:
            return a // c, b // c
        case "right_shift" if isinstance(c, int) and c == d and 0 <= c < 63:
            return a // 2**c, b // 2**c
        case "bitwise_and" if masks := [high for low, high in operands if proved(low)]:
            return 0, functools.reduce(sym.minimum, masks)
    return None


def _either(first: Limits, second: Limits) -> Limits:
    return sym.minimum(first[0], second[0]), sym.maximum(first[1], second[1])


def _whole(bounds: sym.Bounds) -> Limits | None:
    low, high = bounds
    return (low, high) if isinstance(low, int) and isinstance(high, int) else None
