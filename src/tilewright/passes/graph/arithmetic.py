"""Tensor-level rewrites that may change rounding: moved divisions, reciprocals and fused multiply-adds.

They are made here, once, and not by a back end, so that a value which fusion computes in two places
is the same in both. `exp(s - s.max())` depends on that.
"""

import functools
import math
from collections import Counter

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.operators import OPERATORS
from tilewright.ir.tensor import Contract, Full, Graph, IndexMap, Map, Node, Reduce, View, located
from tilewright.passes.graph.rewriting import rewrite, users, varies_along_rows
from tilewright.passes.graph.scopes import may_absorb

ROUNDING = ("floor", "ceil", "trunc", "rint", "floor_divide", "remainder", "fmod", "sort_key")
# A row shorter than this doesn't repay the work of taking its divisor's reciprocal.
SHORTEST_ROW = 32


def relax_arithmetic(graph: Graph, shortest_row: float = SHORTEST_ROW) -> Graph:
    # Reciprocals come last: fused into `1 - x / x`, their error would make it negative.
    return _multiply_by_reciprocals(_fuse_multiply_adds(_divide_after_contracting(graph)), shortest_row)


def _use_counts(graph: Graph) -> Counter[Node]:
    return Counter(
        [*(operand for node in graph.nodes() for operand in node.operands), *(n for _, n in graph.outputs)]
    )


def _divide_after_contracting(graph: Graph) -> Graph:
    """`(a / d) @ b` becomes `(a @ b) / d`, so that the contraction needn't wait for a row's total."""
    uses = _use_counts(graph)

    def rule(old: Node, node: Node) -> Node:
        if not isinstance(old, Contract) or not isinstance(node, Contract):
            return node
        sizes = node.sizes()
        axis = dict(zip(sizes, sym.axes_for(sizes.values()), strict=True))
        kept = tuple(axis[label] for label in node.labels)
        summed = {axis[label] for label in sizes if label not in node.labels}
        factors, divisors = node.operands, list[tuple[Node, Node]]()
        for side, labels in enumerate((node.left_labels, node.right_labels)):
            factor, former, index = factors[side], old.operands[side], tuple(axis[label] for label in labels)
            is_shared = max(uses[former], uses[_viewed(former)]) > 1
            match _viewed(factor):
                case Map("divide", (dividend, View() as divisor)) as whole if not is_shared and may_absorb(
                    node, whole
                ):
                    place = divisor.map(factor.map(index) if isinstance(factor, View) else index)
                    if all(summed.isdisjoint(sym.free(entry)) for entry in place):
                        factors[side] = View(dividend, factor.map) if isinstance(factor, View) else dividend
                        divisors.append((View(divisor.source, IndexMap(kept, place)), whole))
        if not divisors:
            return node
        total: Node = Contract(factors[0], factors[1], node.left_labels, node.right_labels, node.labels)
        for each, quotient in divisors:
            total = _doing_the_work_of(quotient, "divide", (total, each), node)
        return total

    factors = (_viewed(operand) for node in uses if isinstance(node, Contract) for operand in node.operands)
    divides = any(isinstance(factor, Map) and factor.operator == "divide" for factor in factors)
    return rewrite(graph, rule) if divides else graph


def _doing_the_work_of(operand: Node, operator: str, inputs: tuple[Node, ...], reader: Node) -> Map:
    """It takes the reader's place, and reports still find the operand's line and scope in it."""
    with located(reader.location and reader.location.including([operand.location])):
        return Map(operator, inputs)


def _viewed(node: Node) -> Node:
    return node.source if isinstance(node, View) else node


def _steering(graph: Graph) -> set[Node]:
    """The values that are in the end compared or rounded to integers, where one ulp changes the answer."""
    steering: set[Node] = set()
    for node in reversed(graph.nodes()):
        rounds = isinstance(node, Map) and (node.operator in ROUNDING or OPERATORS[node.operator].predicate)
        if rounds or node in steering or not dtypes.is_float(node.dtype):
            steering.update(node.operands)
    return steering


def _multiply_by_reciprocals(graph: Graph, shortest_row: float) -> Graph:
    steering, readers = _steering(graph), users(graph.nodes())

    def is_reused(divisor: View, quotient: Node) -> bool:
        if not varies_along_rows(divisor):
            return _is_row(divisor, shortest_row)
        # Stored quotients wait for memory anyway, and summed ones for the divider.
        is_summed = any(isinstance(reader, Reduce) for reader in readers.get(quotient, ()))
        return is_summed and sym.typical(divisor.size) >= shortest_row**2 * sym.typical(divisor.source.size)

    def rule(old: Node, node: Node) -> Node:
        if not isinstance(node, Map) or node.operator != "divide":
            return node
        dividend, divisor = node.inputs
        info = np.finfo(dtypes.computed_as(node.dtype))
        if (
            isinstance(divisor, Full)
            and divisor.value
            and 4 * float(info.tiny) < abs(divisor.value) < float(info.max) / 4
        ):
            exact = abs(math.frexp(divisor.value)[0]) == 0.5
            if exact or (old not in steering and _is_row(dividend)):
                return Map(
                    "multiply",
                    (dividend, Full(1 / float(info.dtype.type(divisor.value)), node.shape, node.dtype)),
                )
        elif isinstance(divisor, View) and old not in steering and is_reused(divisor, old):
            factors = (View(part, divisor.map) for part in _reciprocal(divisor.source, float(info.tiny)))
            return functools.reduce(lambda a, b: Map("multiply", (a, b)), factors, dividend)
        return node

    return rewrite(graph, rule)


def _is_row(node: Node, shortest: float = SHORTEST_ROW) -> bool:
    return node.ndim > 0 and sym.typical(node.shape[-1]) >= shortest


def _reciprocal(divisor: Node, tiny: float) -> tuple[Node, ...]:
    """Factors to multiply by in turn. A denormal's plain reciprocal would overflow, but a count is none."""
    one, large, least = (Full(value, divisor.shape, divisor.dtype) for value in (1.0, 2.0**60, tiny))
    if isinstance(divisor, Map) and divisor.operator == "cast" and divisor.inputs[0].dtype.kind in "iu":
        return (Map("divide", (one, divisor)),)
    scale = Map("where", (Map("less", (Map("absolute", (divisor,)), least)), large, one))
    return scale, Map("divide", (one, Map("multiply", (divisor, scale))))


def _fuse_multiply_adds(graph: Graph) -> Graph:
    uses = _use_counts(graph)

    def rule(old: Node, node: Node) -> Node:
        if (
            not isinstance(node, Map)
            or node.operator not in ("add", "subtract")
            or not dtypes.is_float(node.dtype)
        ):
            return node
        for side in (1, 0):
            match node.inputs[side]:
                case Map("multiply", (a, b)) as term if uses[old.operands[side]] == 1 and may_absorb(
                    node, term
                ):
                    addend = node.inputs[1 - side]
                    if node.operator == "subtract":
                        a, addend = (
                            (Map("negative", (a,)), addend) if side else (a, Map("negative", (addend,)))
                        )
                    return _doing_the_work_of(term, "multiply_add", (a, b, addend), node)
        return node

    return rewrite(graph, rule)
