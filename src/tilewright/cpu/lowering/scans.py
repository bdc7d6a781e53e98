"""Runs a scan down wide columns row by row, with its running results in a local, so it reads in order."""

from tilewright.ir import expressions as ex
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign, Nest, Statement, in_loops
from tilewright.machine import Machine
from tilewright.passes.stages import access, staging

# Up to this many vectors of running results stay in registers instead.
MOST_IN_REGISTERS = 4


def scan_by_rows(nest: Statement, machine: Machine) -> list[Statement]:
    if not isinstance(nest, Nest) or not (scans := [s for s in nest.body if s.kind == "scan"]):
        return [nest]
    (step,), vector = scans[0].over, nest.order[-1]
    is_wide = access.points([vector]) > MOST_IN_REGISTERS * access.lanes(scans[0], machine)
    if vector is step or not is_wide or any(stage.resume != 0 for stage in nest.body):
        return [nest]
    place = nest.order.index(step)
    outer, row = nest.order[:place], nest.order[place + 1 :]
    starts: list[Assign] = []
    steps: list[Assign] = []
    ends: list[Assign] = []
    for stage in nest.body:
        value = stage.value
        if stage.reducer:
            state = staging.local("running", value.dtype, row, stage)
            neutral = ex.constant(identity(stage.reducer, value.dtype), value.dtype)
            starts.append(Assign(state, neutral, row, location=stage.location))
            steps.append(Assign(state, ex.apply(stage.reducer, state, value), row, location=stage.location))
            value = state
        (ends if stage.reduces else steps).append(Assign(stage.target, value, row, location=stage.location))
    body = [Nest(row, tuple(starts)), *in_loops([step], [Nest(row, tuple(steps))])]
    return in_loops(outer, [*body, Nest(row, tuple(ends))] if ends else body)
