"""Cuts the ends off a nest's rows where indices bend there, so that whole vectors load the rest."""

from collections.abc import Collection

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL
from tilewright.ir.statements import Assign, Loop, Nest, Statement, in_loops
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.graph import bends
from tilewright.passes.stages import access

# In a row of this many cache lines, the interior starts at a line, as streaming stores must.
LINES_OF_A_LONG_ROW = 16
MOST_SINGLE_POINTS = 4


def split_borders(nest: Statement, streamed: Collection[Buffer], machine: Machine) -> list[Statement]:
    if not isinstance(nest, Nest) or not nest.order:
        return [nest]
    *rows, vector = nest.order
    if any(s.kind == "contract" or (vector in s.over and not s.reduces) for s in nest.body):
        return [nest]
    stages, conditions = _straightened(nest.body, vector, rows)
    if not conditions:
        return [nest]
    first, last = bends.interior(conditions, vector)
    step = _step(nest, first + vector.size - last, streamed, machine)
    start = sym.minimum(sym.ceil_divide(first, step) * step, vector.size)
    stop = start + sym.maximum(0, last - start) // step * step
    # Taking each row whole keeps the walk through memory in order.
    kept = next((place for place, row in enumerate(rows) if any(row in s.over for s in nest.body)), len(rows))

    def end(start: Int, stop: Int) -> Statement:
        if step > 1:
            return _part(nest, kept, start, stop - start, resumes=True)
        point = Var(vector.name, vector.size)
        return Loop(point, start, stop, (_part(nest.replace(prefetch=()), kept, point, 1, resumes=True),))

    inside = _part(nest.replace(body=stages), kept, start, stop - start, resumes=False)
    ends = (end(*span) for span in ((0, start), (stop, vector.size)) if span[0] != span[1])
    return in_loops(rows[:kept], [inside, *ends]) if vector.size != 0 else [nest]


def _step(nest: Nest, border: Int, streamed: Collection[Buffer], machine: Machine) -> int:
    """What the interior starts and stops at a multiple of. With 1, the ends go a point at a time.

    Bent vectors are quick only where their places are known while compiling.
    """
    vector, lanes = nest.order[-1], min(access.lanes(stage, machine) for stage in nest.body)
    line = lanes * machine.alignment // machine.vector_bytes
    targets = (stage.target.buffer for stage in nest.body if stage.target.buffer in streamed)
    is_large = any(target.typical_bytes >= access.bypassing_bytes(machine) for target in targets)
    if is_large and access.points([vector]) >= LINES_OF_A_LONG_ROW * line:
        return line
    is_known = isinstance(vector.size, int) and isinstance(border, int)
    return lanes if is_known and sym.static(border) > MOST_SINGLE_POINTS else 1


def _straightened(
    stages: tuple[Assign, ...], vector: Var, rows: list[Var]
) -> tuple[tuple[Assign, ...], list[Int]]:
    """The stages as they are in the interior, and the conditions that mark it out."""
    conditions: dict[Int, None] = {}

    def is_upright(condition: Int) -> bool:
        return sym.free(condition).isdisjoint(rows) and not ex.lookups_in(condition)

    def integer(value: Int) -> Int:
        straight, needs = bends.straightened(value, vector)
        if not all(map(is_upright, needs)):
            return value
        conditions.update(dict.fromkeys(needs))
        return straight

    def rule(expr: ex.Expr) -> ex.Expr:
        expr = expr.rebuilt(lambda operand: operand, integer) if expr.integers else expr
        if isinstance(expr, ex.NonNegative) and is_upright(expr.value):
            for holds, condition in (True, expr.value), (False, -1 - expr.value):
                if bends.nearly_holds(condition, vector) and sym.typical(condition) >= 0:
                    conditions[condition] = None
                    return ex.constant(holds, BOOL)
        return expr

    bending = (
        e for s in stages for e in s.expressions if isinstance(e, ex.Element) and e.step(vector) is None
    )
    if not any(bending):
        return stages, []
    return tuple(stage.rewritten(ex.Rewriter(rule=rule)) for stage in stages), list(conditions)


def _part(nest: Nest, outside: int, offset: Int, size: Int, resumes: bool) -> Nest:
    """A part of the nest's rows, less the loops that go `outside` it."""
    *rows, whole = nest.order
    part = Var(whole.name, size)
    body = (
        stage.reindexed({whole: offset + part}, {whole: (part,), **dict.fromkeys(rows[:outside], ())})
        for stage in nest.body
    )
    return Nest(
        (*rows[outside:], part),
        tuple(stage.replace(resume=1) if resumes and part in stage.over else stage for stage in body),
        tuple(element.substituted({whole: offset + part}) for element in nest.prefetch),
    )
