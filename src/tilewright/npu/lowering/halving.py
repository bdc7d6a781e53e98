"""Shares a mixed block's vector statements between the cube's two vector cores.

Statements that touch the same buffers are cut along one axis that runs through them all, so the two
cores never need each other's values.
"""

from collections.abc import Sequence

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, Loop, Statement, assignments, transform, walk
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.orientation import column_variable
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis, Group
from tilewright.passes.stages.pieces import connected, is_steady

# Halves of a row start at a multiple of this many elements, which is a whole block in any type.
ALIGNMENT = 32


def halved(body: Sequence[Statement], half: Var) -> tuple[Statement, ...] | None:
    """None where the statements that steer both cores read what one of them computes."""
    stages = [stage for stage in assignments(body) if stage.kind != "contract"]
    written = {stage.target.buffer for stage in stages}
    steering = [statement for statement in walk(body) if not isinstance(statement, Assign)]
    if any(load.buffer in written for statement in steering for load in statement.loads):
        return None
    changing = {variable for statement in steering for variable in statement.binds}
    parts: dict[Statement, Statement] = {}
    for group in connected(stages):
        axis = _dividing(group, changing)
        for stage in group.stages:
            first_only = Loop(Var("first", 1), 0, 1 - half, (stage,))
            parts[stage] = first_only if axis is None else _half_of(stage, axis, _middle(axis, group), half)
    return transform(body, lambda statement: [parts.get(statement, statement)])


def _dividing(group: Group, changing: set[Var]) -> Axis | None:
    def divides(axis: Axis) -> bool:
        # A cut that moved from one run of a loop to the next would hand elements from core to core.
        return is_steady(axis, group, changing) and _middle(axis, group) < sym.most(axis.size) <= 1 << 16

    return max(filter(divides, group.axes), key=lambda axis: not _is_columns(axis, group), default=None)


def _is_columns(axis: Axis, group: Group) -> bool:
    largest = max(group.stages, key=lambda stage: access.points(stage.variables))
    return column_variable(largest) in axis.variables


def _middle(axis: Axis, group: Group) -> int:
    return sym.round_up(-(-sym.most(axis.size) // 2), ALIGNMENT if _is_columns(axis, group) else 1)


def half_size(size: sym.Int, middle: int, half: Var) -> sym.Int:
    return middle if size == 2 * middle else sym.minimum(middle, size - half * middle)


def _half_of(stage: Assign, axis: Axis, middle: int, half: Var) -> Assign:
    variable = axis.within(stage)
    inner = Var(variable.name, half_size(axis.size, middle, half))
    return stage.reindexed({variable: half * middle + inner}, {variable: (inner,)})
