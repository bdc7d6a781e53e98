"""Walks down the columns of a wide matrix a few rows at a time, so that memory is read in order."""

from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Loop, Nest, Statement, in_loops
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix, staging

# Up to this many vectors of running results stay in registers instead.
MOST_IN_REGISTERS = 4


def by_rows(nest: Statement, machine: Machine) -> list[Statement]:
    if not isinstance(nest, Nest):
        return [nest]
    walks = [s for s in nest.body if s.kind in ("reduce", "scan") and s.over and nest.order[-1] not in s.over]
    if not walks:
        return [nest]
    is_wide = access.points(nest.order[-1:]) > MOST_IN_REGISTERS * access.lanes(walks[0], machine)
    if any(stage.kind == "scan" for stage in walks):
        is_fresh = all(stage.resume == 0 for stage in walks)
        return _scan_by_rows(nest, walks[0].over[0]) if is_wide and is_fresh else [nest]
    loads = (load for stage in nest.body for load in stage.loads if nest.order[-1] in load.free)
    limits = (_rows_at_once(load, walks[0], is_wide, machine) for load in loads)
    step, parts = staging.in_chunks(nest.body, min(filter(None, limits), default=None))
    if step is None:
        return [nest]
    inner = next(part.over[0] for part in parts if part.over)
    order = tuple(inner if variable is walks[0].over[0] else variable for variable in nest.order)
    return [Loop(step, 0, step.size, (Nest(order, tuple(parts)),))]


def _rows_at_once(load: Element, reduction: Assign, is_wide: bool, machine: Machine) -> int | None:
    """Rows that an index picks are prefetched, which is enough while a cache holds them."""
    is_near = bool(load.children) and load.buffer.typical_bytes <= access.bypassing_bytes(machine)
    if load.buffer.space == "local" or is_near:
        return None
    if matrix.is_scattered(load, reduction):
        return matrix.STREAMED_ROWS
    apart = int(matrix.term_bytes(load, reduction))
    return machine.nearest.size // (4 * apart) if apart and is_wide and access.is_far(load, machine) else None


def _scan_by_rows(nest: Nest, step: Var) -> list[Statement]:
    """Its running results are in a local."""
    place = nest.order.index(step)
    outer, row = nest.order[:place], nest.order[place + 1 :]
    starts: list[Assign] = []
    steps: list[Assign] = []
    ends: list[Assign] = []
    for stage in nest.body:
        value = stage.value
        if stage.reducer:
            state = staging.local("running", value.dtype, row, stage)
            starts.append(Assign(state, stage.neutral, row, location=stage.location))
            steps.append(Assign(state, ex.apply(stage.reducer, state, value), row, location=stage.location))
            value = state
        (ends if stage.reduces else steps).append(Assign(stage.target, value, row, location=stage.location))
    body = [Nest(row, tuple(starts)), *in_loops([step], [Nest(row, tuple(steps))])]
    return in_loops(outer, [*body, Nest(row, tuple(ends))] if ends else body)
