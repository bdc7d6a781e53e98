"""Joins nested loops that memory sees as one, so that short rows still fill vectors."""

from collections.abc import Iterable, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var


def _integers(stages: Iterable[Assign]) -> list[Int]:
    expressions = (expr for stage in stages for expr in (stage.target, *stage.expressions))
    return [
        i for expr in expressions for i in ([expr.address] if isinstance(expr, ex.Element) else expr.integers)
    ]


def _continues(integers: list[Int], outer: Var, inner: Var) -> bool:
    """Whether one step of `outer` is always the same as running on past the end of `inner`."""
    for integer in integers:
        far, near = sym.coefficient(integer, outer), sym.coefficient(integer, inner)
        if far is None or near is None or far != near * inner.size or {outer, inner} & sym.free(near):
            return False
    return True


def coalesce(order: Sequence[Var], stages: Sequence[Assign]) -> tuple[list[Var], list[Assign]]:
    """The new order and stages. An index may now pass its dimension's end: only addresses stay right."""
    order, stages = list(order), list(stages)
    for place in reversed(range(len(order) - 1)):
        outer, inner = order[place : place + 2]
        alike = all(
            (outer in s.over) == (inner in s.over) and (s.kind != "scan" or inner not in s.over)
            for s in stages
        )
        if alike and _continues(_integers(stages), outer, inner):
            both = Var(inner.name, outer.size * inner.size)
            order[place : place + 2] = [both]
            stages = [
                stage.reindexed({outer: 0, inner: both}, {outer: (), inner: (both,)}) for stage in stages
            ]
    return order, stages
