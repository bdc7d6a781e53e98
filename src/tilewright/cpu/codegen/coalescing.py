"""Joins nested loops that memory sees as one, so that short rows still fill vectors."""

from collections.abc import Sequence

from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access


def coalesce(order: Sequence[Var], stages: Sequence[Assign]) -> tuple[list[Var], list[Assign]]:
    """The new order and stages. An index may now pass its dimension's end: only addresses stay right."""
    order, stages = list(order), list(stages)
    for place in reversed(range(len(order) - 1)):
        outer, inner = order[place : place + 2]
        alike = all(
            (outer in s.over) == (inner in s.over) and (s.kind != "scan" or inner not in s.over)
            for s in stages
        )
        if alike and access.continues(stages, outer, inner):
            both = Var(inner.name, outer.size * inner.size)
            order[place : place + 2] = [both]
            stages = [
                stage.reindexed({outer: 0, inner: both}, {outer: (), inner: (both,)}) for stage in stages
            ]
    return order, stages
