"""Brings each contraction into a form that the matrix routines take.

Afterwards its value is `multiply(a, b)` on two plain elements, and either
- `b` (perhaps in panels) and the target are contiguous along the last of `axes`, for outer products; or
- both are contiguous along the last of `over`, for dot products, and `b` is the larger.
"""

from collections.abc import Iterable

from tilewright.cpu.lowering import staging
from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import (
    Assign,
    Compound,
    Loop,
    Statement,
    free_variables,
    read_by,
    walk,
    written_by,
)
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes import access, matrix


def lower_contractions(
    body: Iterable[Statement], lanes: frozenset[Var], machine: Machine
) -> tuple[Statement, ...]:
    result: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Compound):
            result += _lower(statement, lanes, machine, None)[1]
            continue
        inside: list[Statement] = []
        for inner in statement.body:
            if isinstance(inner, Compound):
                inside += lower_contractions([inner], lanes, machine)
                continue
            hoisted, rest = _lower(inner, lanes, machine, statement if isinstance(statement, Loop) else None)
            result += hoisted
            inside += rest
        result.append(statement.replace(body=tuple(inside)))
    return tuple(result)


def _lower(
    stage: Statement, lanes: frozenset[Var], machine: Machine, loop: Loop | None
) -> tuple[list[Statement], list[Statement]]:
    """What can run once before `loop`, and what replaces the stage."""
    if not isinstance(stage, Assign) or stage.kind != "contract":
        return [], [stage]
    (lane,) = lanes.intersection(stage.variables)
    if not isinstance(stage.value, ex.Apply) or not all(
        set(stage.over) <= f.free for f in access.factors(stage)
    ):
        return [], [stage.replace(kind="reduce")]
    if lane in stage.over:
        stage = stage.replace(over=tuple(staging.innermost(stage.over, lane)))
        variables = set(stage.variables)
        ordered = sorted(access.factors(stage), key=lambda factor: access.points(factor.free & variables))
    else:
        stage = stage.replace(axes=tuple(staging.innermost(stage.axes, lane)))
        ordered = sorted(access.factors(stage), key=lambda factor: lane in factor.free)
    stage = stage.replace(value=ex.apply("multiply", *ordered))
    stage, hoisted = _pack(stage, lane, machine, loop) if loop else (stage, [])

    before, after = [], []
    if not staging.is_linear(stage.target, stage.axes) or (
        lane in stage.axes and stage.target.step(lane) != 1
    ):
        total = staging.local("total", stage.target.dtype, stage.axes, stage)
        before = [staging.copy(total, stage.target, stage)] if stage.resume != 0 else []
        after = [staging.copy(stage.target, total, stage)]
        stage = stage.replace(target=total)

    step, stage = staging.in_chunks(stage, _depth(stage, lane, machine))
    stage, packs = _pack(stage, lane, machine, None)
    steps: tuple[Statement, ...] = (*packs, stage)
    return hoisted, [*before, *(steps if step is None else [Loop(step, 0, step.size, steps)]), *after]


def _depth(stage: Assign, lane: Var, machine: Machine) -> int | None:
    """How many terms of the sum to take at once."""
    if lane in stage.over:
        return None
    wide = access.factors(stage)[1]
    if isinstance(wide, Element) and _usable(wide, stage, lane, machine) and matrix.is_scattered(wide, stage):
        return matrix.STREAMED_ROWS
    return int(matrix.depth(access.points([lane]), stage.value.dtype, machine))


def _usable(factor: Expr, stage: Assign, lane: Var, machine: Machine) -> bool:
    """Whether the routines should read the factor where it is."""
    if not isinstance(factor, Element):
        return False
    if factor.buffer.name == "packed" and factor.buffer.space == "local":
        return True
    if not staging.is_linear(factor, stage.variables):
        return False
    if lane in factor.free and factor.step(lane) != 1:
        return False
    rows = access.points(v for v in stage.axes if v not in factor.free)
    return lane in stage.over or not matrix.repays_packing(factor, stage, rows, machine)


def _pack(stage: Assign, lane: Var, machine: Machine, loop: Loop | None) -> tuple[Assign, list[Statement]]:
    """Copies the factors that can't be used as they are. With `loop`, only those that it leaves unchanged."""
    factors, copies = list(access.factors(stage)), list[Statement]()
    for side, factor in enumerate(factors):
        if _usable(factor, stage, lane, machine):
            continue
        used = access.used(factor, stage)
        index: list[Int] = list(used)
        if lane in stage.axes and lane in used:
            panel = machine.panel(factor.dtype)
            index = [
                *(v for v in used if v in stage.axes and v is not lane),
                lane // panel,
                *stage.over,
                lane % panel,
            ]
        packed = staging.local("packed", factor.dtype, index, stage)
        fill = staging.copy(packed, factor, stage)
        if loop is None or _is_invariant(fill, loop):
            copies.append(fill)
            factors[side] = packed
    return stage.replace(value=ex.apply("multiply", *factors)), copies


def _is_invariant(fill: Assign, loop: Loop) -> bool:
    changing = {variable for statement in walk([loop]) for variable in statement.binds}
    return changing.isdisjoint(free_variables([fill])) and read_by([fill]).isdisjoint(written_by(loop.body))
