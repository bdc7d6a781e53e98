"""Brings each contraction into a form that the matrix routines take.

Afterwards its value is `multiply(a, b)` on two plain elements, and either
- `b` is packed: see `panels`;
- `b` (perhaps in panels) and the target are contiguous along the last of `axes`, for outer products; or
- both are contiguous along the last of `over`, for dot products, and `b` is the larger. Then both may be
  int16, under a cast.
"""

from collections.abc import Iterable

from tilewright.cpu.lowering.forms import with_other_form
from tilewright.cpu.lowering.panels import in_pairs, with_panels
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import I16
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
from tilewright.passes.stages import access, matrix, staging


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
    if not isinstance(stage.value, ex.Apply) or any(set(stage.over) - f.free for f in access.factors(stage)):
        return [], [stage.replace(kind="reduce")]  # Tiling has made a factor constant.
    hoisted, planned = _in_form(stage, lane, machine, loop)
    return hoisted, with_other_form(stage, planned, lambda s, v: _in_form(s, v, machine)[1], machine)


def _in_form(
    stage: Assign, lane: Var, machine: Machine, loop: Loop | None = None
) -> tuple[list[Statement], list[Statement]]:
    if parts := in_pairs(stage):
        odd, run, paired = parts
        body = _in_form(paired, paired.over[0] if lane in stage.over else lane, machine)[1]
        return [], [odd, Loop(run, 0, run.size, tuple(body))]
    ordered = _in_routine_order(stage, lane)
    if prepared := with_panels(stage if matrix.packed_factor(stage) else ordered, lane, machine):
        before, stage, after = _into_rows(prepared[1], lane)
        return [], [*prepared[0], *before, stage, *after]
    stage = ordered
    unfit = [
        side for side, factor in enumerate(access.factors(stage)) if not _usable(factor, stage, lane, machine)
    ]
    depth = _depth(stage, lane, 1 not in unfit, machine)

    hoisted: list[Statement] = []
    for side in list(unfit) if loop else ():
        packed, fill = _pack(stage, side, lane, machine)
        if loop and _is_invariant(fill, loop):
            stage = packed
            hoisted.append(fill)
            unfit.remove(side)

    before, stage, after = _into_rows(stage, lane)
    step, (stage,) = staging.in_chunks([stage], depth)
    steps: list[Statement] = []
    for side in unfit:
        stage, fill = _pack(stage, side, lane, machine)
        steps.append(fill)
    steps.append(stage)
    return hoisted, [*before, *(steps if step is None else [Loop(step, 0, step.size, tuple(steps))]), *after]


def _into_rows(stage: Assign, lane: Var) -> tuple[list[Assign], Assign, list[Assign]]:
    """The stage with a target that the routines can write, between the copies that this takes."""
    if staging.is_linear(stage.target, stage.axes) and (lane in stage.over or stage.target.step(lane) == 1):
        return [], stage, []
    total = staging.local("total", stage.target.dtype, stage.axes, stage)
    before = [staging.copy(total, stage.target, stage)] if stage.resume != 0 else []
    return before, stage.replace(target=total), [staging.copy(stage.target, total, stage)]


def _in_routine_order(stage: Assign, lane: Var) -> Assign:
    """With the factors as (a, b), the summed variables in memory order, and `lane` last of its kind."""
    over = [variable for variable in access.memory_order(stage) if variable in stage.over]
    if lane in stage.over:
        stage = stage.replace(over=tuple(staging.innermost(over, lane)))
        sizes = {factor: access.points(access.used(factor, stage)) for factor in access.factors(stage)}
        return stage.replace(
            value=ex.apply("multiply", *sorted(access.factors(stage), key=sizes.__getitem__))
        )
    factors = sorted(access.factors(stage), key=lambda factor: lane in factor.free)
    return stage.replace(
        axes=tuple(staging.innermost(stage.axes, lane)),
        over=tuple(over),
        value=ex.apply("multiply", *factors),
    )


def _depth(stage: Assign, lane: Var, in_place: bool, machine: Machine) -> int | None:
    """How many terms of the sum to take at once. `in_place` says whether `b` is read without packing."""
    if lane in stage.over:
        return None
    wide = access.factors(stage)[1]
    depth = matrix.depth(access.points([lane]), stage.value.dtype, machine)
    if in_place and isinstance(wide, Element):
        if matrix.is_scattered(wide, stage):
            return matrix.STREAMED_ROWS
        if access.is_far(wide, machine):
            # Each panel takes a part of every row, and the next must still find the rest.
            depth = min(depth, machine.nearest.size // max(1, matrix.term_bytes(wide, stage)))
    return int(depth)


def _usable(factor: Expr, stage: Assign, lane: Var, machine: Machine) -> bool:
    """Whether the routines should read the factor where it is."""
    if (
        not isinstance(factor, Element)
        or factor.buffer.packed
        or not staging.is_linear(factor, stage.variables)
    ):
        return False
    if lane in factor.free and factor.step(lane) != 1:
        return False
    if not matrix.has_long_runs(factor, stage.over):
        return False
    rows = access.points(v for v in stage.axes if v not in factor.free)
    return lane in stage.over or not matrix.repays_packing(factor, stage, rows, machine)


def _pack(stage: Assign, side: int, lane: Var, machine: Machine) -> tuple[Assign, Assign]:
    """The stage on a packed copy of one factor, and the statement that makes the copy."""
    factors = list(access.factors(stage))
    factor = factors[side]
    index: list[Int] = list(access.used(factor, stage))
    if lane in stage.axes and lane in index:
        panel = machine.panel(factor.dtype)
        index = [*(v for v in stage.axes[:-1] if v in index), lane // panel, *stage.over, lane % panel]
    stored = I16 if lane in stage.over and matrix.takes_pairs(stage) else factor.dtype
    packed = staging.local("packed", stored, index, stage)
    factors[side] = ex.cast(packed, factor.dtype)
    return stage.replace(value=ex.apply("multiply", *factors)), staging.copy(
        packed, ex.cast(factor, stored), stage
    )


def _is_invariant(fill: Assign, loop: Loop) -> bool:
    changing = {variable for statement in walk([loop]) for variable in statement.binds}
    return changing.isdisjoint(free_variables([fill])) and read_by([fill]).isdisjoint(written_by(loop.body))
