"""Runs a loop's first trips without the masks that only its last ones need, such as a causal one."""

import functools
from collections.abc import Iterator, Sequence

from tilewright.cuda.lowering.windows import starts_afresh
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL
from tilewright.ir.statements import Assign, Loop, Statement, assignments, moved, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages.allocation import touches


def split_interiors(body: Sequence[Statement]) -> tuple[Statement, ...]:
    counts = touches(body)

    def split(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Loop) or loop.proceed is not None or not _is_worth_copying(loop):
            return [loop]
        trips = dict(_masks(loop))
        if not trips:
            return [loop]
        middle = sym.maximum(loop.start, functools.reduce(sym.minimum, trips.values(), loop.stop))
        if middle == loop.start:
            return [loop]
        own = [b for b, count in touches([loop]).items() if b.space == "local" and count == counts[b]]
        twins = {b: Buffer(b.name, "local", b.dtype, b.shape) for b in own if starts_afresh(b, loop.body)}
        interior = transform(moved(loop.body, twins), lambda statement: [_unmasked(statement, trips)])
        return [loop.replace(stop=middle, body=interior), loop.replace(start=middle)]

    return transform(body, split)


def _is_worth_copying(loop: Loop) -> bool:
    is_innermost = not any(isinstance(statement, Loop) for statement in walk(loop.body))
    return is_innermost and any(stage.reduces for stage in assignments(loop.body))


def _masks(loop: Loop) -> Iterator[tuple[ex.Expr | Var, Int]]:
    """Each condition, and each variable with an edge, with how many trips pass before it can matter."""
    inner = {variable for statement in walk(loop.body) for variable in statement.binds}
    for stage in assignments(loop.body):
        tests: dict[ex.Expr | Var, Int] = {
            expr: expr.value for expr in stage.expressions if isinstance(expr, ex.NonNegative)
        }
        for variable in stage.variables:
            if (sides := sym.sides_of(variable.size, 1)) and (full := sym.most(variable.size)) in sides:
                tests[variable] = sym.total(sides) - 2 * full
        for subject, test in tests.items():
            for variable in stage.variables:
                if isinstance(slope := sym.coefficient(test, variable), int):
                    test = sym.substitute(test, {variable: (sym.most(variable.size) - 1) * (slope < 0)})
            slope = sym.coefficient(test, loop.variable)
            is_known_ahead = inner.isdisjoint(sym.free(test)) and not ex.lookups_in(test)
            if isinstance(slope, int) and slope < 0 and is_known_ahead:
                yield subject, (test - slope * loop.variable) // -slope + 1


def _unmasked(stage: Statement, masks: dict[ex.Expr | Var, Int]) -> Statement:
    if not isinstance(stage, Assign):
        return stage
    stage = stage.rewritten(ex.Rewriter(rule=lambda expr: ex.constant(True, BOOL) if expr in masks else expr))
    full = {v: Var(v.name, sym.most(v.size)) for v in stage.variables if v in masks}
    return stage.reindexed(full, {old: (new,) for old, new in full.items()})
