"""Writes out a stage's short variables where they choose among its values, so that no choice is left."""

import functools
from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, Statement, transform
from tilewright.ir.symbolic import Var
from tilewright.passes.graph.unrolling import SHORT_AXIS

# The copies multiply with each variable.
MOST_COPIES = SHORT_AXIS**2


def unroll_choices(body: Iterable[Statement]) -> tuple[Statement, ...]:
    def unrolled(stage: Statement, room: int = MOST_COPIES) -> list[Statement]:
        if not isinstance(stage, Assign) or stage.kind in ("scan", "sort", "scatter"):
            return [stage]
        masks = (expr.free for expr in stage.expressions if isinstance(expr, ex.NonNegative))
        deciding = (v for free in masks if len(free) == 1 for v in free if v in stage.variables)
        short = next(
            (v for v in deciding if isinstance(v.size, int) and v.size <= min(room, SHORT_AXIS)), None
        )
        if short is None or (parts := _instances(stage, short)) is None:
            return [stage]
        return [piece for part in parts for piece in unrolled(part, room // sym.static(short.size))]

    return transform(body, unrolled)


def _instances(stage: Assign, short: Var) -> list[Assign] | None:
    """None for a product of matrices, which packs its factors anyway."""
    if stage.kind == "contract" and all(factor.free - set(stage.over) for factor in stage.value.children):
        return None
    parts = [stage.reindexed({short: place}, {short: ()}) for place in range(sym.static(short.size))]
    if short in stage.axes:
        return [part.renewed() for part in parts] if stage.kind == "map" else None

    combine = functools.partial(combined, stage.reducer or "")
    whole = parts[0].replace(value=functools.reduce(combine, (part.value for part in parts)), kind="reduce")
    return [whole if whole.over else whole.replace(kind="map", reducer=None)]


def combined(reducer: str, total: ex.Expr, term: ex.Expr) -> ex.Expr:
    match reducer, term:
        case "add", ex.Apply("multiply", factors) if term.dtype.kind == "f":
            return ex.apply("multiply_add", *factors, total)
    return ex.apply(reducer, total, term)
