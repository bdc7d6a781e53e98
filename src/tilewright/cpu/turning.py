"""Copies a small operand that a stage reads many times, once, into the layout that its vectors want."""

from collections.abc import Iterable

from tilewright.cpu.lowering.vectors import vector_variable
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, transform
from tilewright.machine import Machine
from tilewright.passes.stages import access, staging

FEWEST_USES = 24
FEWEST_POINTS = 1 << 14


def turn_reused_operands(body: Iterable[Statement], machine: Machine) -> tuple[Statement, ...]:
    def with_copies(stage: Statement) -> list[Statement]:
        if not isinstance(stage, Assign) or stage.kind not in ("map", "reduce"):
            return [stage]
        reused = [load for load in stage.loads if _is_reused(load, stage, machine)]
        if all(load.step(v) == 1 for load in reused for v in access.used(load, stage)):
            return [stage]
        vector = vector_variable(stage, machine, reused)
        strided = (load for load in reused if access.stride(load, vector) > 1)
        orders = {load: staging.innermost(access.used(load, stage), vector) for load in strided}
        return [*staging.set_aside("turned", orders, stage)]

    return transform(body, with_copies)


def _is_reused(load: Element, stage: Assign, machine: Machine) -> bool:
    points, own = access.points(stage.variables), access.points(access.used(load, stage))
    return (
        points >= max(FEWEST_POINTS, FEWEST_USES * own)
        and own * load.dtype.itemsize <= machine.largest_private.size // 4
        and load.buffer.space != "local"
        and load.buffer is not stage.target.buffer
        and not load.children
    )
