"""Chooses the variable that an assignment's vectors run along."""

from collections.abc import Collection

from tilewright.cpu.lowering.transposing import is_worth_turning
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.graph.unrolling import SHORT_AXIS
from tilewright.passes.kernels.costs.arithmetic import HORIZONTAL_OVERHEAD, TRANSPOSE
from tilewright.passes.stages import access


def vector_variable(stage: Assign, machine: Machine, movable: Collection[Element] = ()) -> Var:
    """What the stage's vectors are best run along, if the `movable` loads can have any layout."""
    order = reversed(access.memory_order(stage))
    return min(order, key=lambda variable: _cycles_per_point(stage, variable, machine, movable))


def by_channel(stage: Assign, machine: Machine) -> list[Assign]:
    """The stage as one for each channel of its target, where those then share one pass along a long axis."""
    target = stage.target
    channels = (v for v in stage.axes if target.step(v) == 1 or v is target.index[-1])
    short = next((v for v in channels if v.size in range(2, SHORT_AXIS + 1)), None)
    if short is None or stage.kind not in ("map", "reduce"):
        return []
    is_interleaved = stage.kind == "map" and target.step(short) == 1
    long = next((v for v in stage.axes if is_interleaved and target.step(v) == short.size), None)
    if long is None:
        long = vector_variable(stage, machine)
        shares = any(long in load.free and short not in load.free for load in stage.loads)
        if not shares and target.buffer.space != "local":
            return []
    is_dense = all(
        access.stride(each, long) <= access.DENSE_STRIDE and not each.children for each in stage.accesses
    )
    is_long = access.points([long]) >= 2 * access.lanes(stage, machine)
    if not is_dense or not is_long or _is_one_run(stage, long, short):
        return []
    return [stage.reindexed({short: place}, {short: ()}) for place in range(sym.static(short.size))]


def _is_one_run(stage: Assign, outer: Var, inner: Var) -> bool:
    return stage.kind == "map" and access.continues([stage], outer, inner)


def _cycles_per_point(stage: Assign, variable: Var, machine: Machine, movable: Collection[Element]) -> float:
    """A rough price for running the stage's vectors along `variable`."""
    lanes = access.lanes(stage, machine)
    if stage.kind in ("scan", "scatter") and variable in stage.over:
        if variable is not stage.over[-1]:
            return float("inf")
        lanes = 1
    extent = access.points([variable, *(v for v in stage.axes if _is_one_run(stage, v, variable))])
    cycles = ex.cost([stage.value], variable) / machine.vector_operations_per_cycle
    for element in stage.accesses:
        step = _stride_within(element, variable, lanes)
        if step <= 1 or element in movable:
            cycles += min(step, 1) / 2
        elif element is not stage.target and is_worth_turning(element, stage, variable, machine):
            cycles += TRANSPOSE
        else:
            cycles += (
                min(lanes, extent)
                * (2 if element is stage.target else 1)
                / (2 if step <= access.DENSE_STRIDE else 1)
            )
    row = HORIZONTAL_OVERHEAD if stage.reduces and variable in stage.over else 1
    return (-(-extent // lanes) * (cycles + 0.5) + row) / extent


def _stride_within(element: Element, variable: Var, lanes: int) -> float:
    """The stride between the lanes of one vector, which may be regular even if that between vectors isn't."""
    if (step := access.stride(element, variable)) < float("inf"):
        return step
    lane = Var("lane", lanes)
    return access.stride(element.substituted({variable: Var("vector", variable.size) * lanes + lane}), lane)
