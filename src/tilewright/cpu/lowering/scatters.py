"""A scatter runs a point at a time, so vectors work out its costly positions first, a chunk at a time."""

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, Statement, in_loops
from tilewright.passes.stages import staging

# In instructions for each point. Cheaper positions hide behind the scatter's own loads and stores.
LEAST_COST = 12
SHORTEST_ROW = 16
CHUNK = 1024


def with_positions_first(stage: Statement) -> list[Statement]:
    if not isinstance(stage, Assign) or stage.kind != "scatter" or stage.axes:
        return [stage]
    long = [place for place, variable in enumerate(stage.over) if sym.typical(variable.size) >= SHORTEST_ROW]
    if not long or ex.cost(stage.target.children, stage.over[long[-1]]) < LEAST_COST:
        return [stage]
    outer, inner = stage.over[: long[-1]], stage.over[long[-1] :]
    chunk, (part,) = staging.in_chunks([stage.replace(over=inner)], CHUNK)
    found: dict[ex.Expr, ex.Element] = {
        position: staging.local("positions", position.dtype, part.over, part)
        for position in part.target.children
    }
    scatter = part.rewritten(ex.Rewriter(rule=lambda expr: found.get(expr, expr)))
    copies = [staging.copy(local, value, part).renewed() for value, local in found.items()]
    return in_loops([*outer, chunk] if chunk is not None else outer, [*copies, scatter])
