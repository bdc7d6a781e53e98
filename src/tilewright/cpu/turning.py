"""Copies a small operand that a stage reads many times, once, into the layout that its vectors want."""

from collections.abc import Iterable

from tilewright.cpu.lowering.nests import vector_variable
from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Statement, transform
from tilewright.machine import Machine
from tilewright.passes import access, staging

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
        turned: dict[Expr, Expr] = {}
        copies: list[Statement] = []
        for load in (load for load in reused if access.stride(load, vector) > 1):
            order = staging.innermost(access.used(load, stage), vector)
            turned[load] = copy = staging.local("turned", load.dtype, order, stage)
            copy.buffer.space = "workspace"
            copies.append(staging.copy(copy, load, stage).renewed())
        return [*copies, stage.replace(value=ex.Rewriter(rule=lambda e: turned.get(e, e))(stage.value))]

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
