"""A loop that only accumulates, as one over a filter's taps does, becomes a reduction along its trips."""

from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import computed_as
from tilewright.ir.expressions import Apply, Element, Expr
from tilewright.ir.operators import REDUCERS
from tilewright.ir.statements import Assign, Compound, Loop, Statement, written_by
from tilewright.ir.symbolic import Var
from tilewright.passes.stages.selections import combined


def accumulate_at_once(body: Iterable[Statement]) -> tuple[Statement, ...]:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Loop) and (stages := _reductions(statement)):
            result += stages
        elif isinstance(statement, Compound):
            result.append(statement.replace(body=accumulate_at_once(statement.body)))
        else:
            result.append(statement)
    return tuple(result)


def _reductions(loop: Loop) -> list[Assign]:
    """The stages that do the work of the loop, and of any that it consists of. Empty if there are none."""
    loops = [loop]
    while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], Loop):
        loops.append(inner)
    trips, body = {each.variable for each in loops}, loops[-1].body
    if any(each.proceed or not trips.isdisjoint(sym.free(each.stop)) for each in loops):
        return []
    stages: list[Assign] = []
    for stage in body:
        if not isinstance(stage, Assign) or (step := _step(stage)) is None:
            return []
        reducer, term = step
        moving = stage.target.free.union(*(sym.free(axis.size) for axis in stage.axes))
        loads = [expr for expr in ex.walk([term]) if isinstance(expr, Element)]
        # An array then bounds the trips. A longer loop must stay one, so that Ctrl-C can end it.
        is_bounded = all(any(load.step(trip) not in (0, None) for load in loads) for trip in trips)
        is_apart = written_by(body).isdisjoint(load.buffer for load in loads)
        can_fail = any(isinstance(expr, ex.Guarded) for expr in stage.expressions)
        if not is_bounded or not is_apart or can_fail or not trips.isdisjoint(moving):
            return []
        stages += _over(loops, stage, reducer, term)
    return stages if len(written_by(body)) == len(body) else []


def _step(stage: Assign) -> tuple[str, Expr] | None:
    """The reducer and the term that the stage combines with its target."""
    target = stage.target
    if stage.kind != "map" or stage.reducer or target.children or computed_as(target.dtype) != target.dtype:
        return None
    return _besides(target, stage.value)


def _besides(target: Element, value: Expr) -> tuple[str, Expr] | None:
    match value:
        case Apply("multiply_add", (a, b, total)):
            reducer, choices = "add", [(total, ex.apply("multiply", a, b))]
        case Apply("subtract", (total, term)):
            reducer, choices = "add", [(total, ex.apply("negative", term))]
        case Apply("multiply") if value.dtype.kind == "f":
            return None  # Without the target's first value, a product may overflow or vanish.
        case Apply(reducer, (a, b)) if reducer in REDUCERS:
            choices = [(a, b), (b, a)]
        case _:
            return None
    for total, term in choices:
        if total is target:
            return reducer, term
        if target in ex.walk([total]):
            earlier = _besides(target, total)
            return (
                (reducer, combined(reducer, earlier[1], term)) if earlier and earlier[0] == reducer else None
            )
    return None


def _over(loops: list[Loop], stage: Assign, reducer: str, term: Expr) -> list[Assign]:
    over = {loop.variable: Var(loop.variable.name, sym.maximum(0, loop.stop)) for loop in loops}
    shape = tuple(axis.size for axis in stage.axes)
    total = Element(Buffer("total", "workspace", term.dtype, shape), stage.axes)
    terms = stage.replace(
        target=total,
        value=ex.substitute(term, over),
        kind="reduce",
        reducer=reducer,
        over=tuple(over.values()),
    )
    return [terms.renewed(), stage.replace(value=ex.apply(reducer, stage.target, total))]
