"""The cycles that one run of a stage keeps the vector or matrix unit busy."""

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.kernels.costs.tilings import Amount, Tilings, ceil
from tilewright.passes.kernels.costs.traffic import EXPOSED_BY_CONTRACTION, cycles_per_byte
from tilewright.passes.stages import access, matrix

# In cycles: to start a row, to combine a vector's lanes, and to start and store a register tile's sum.
ROW_OVERHEAD, HORIZONTAL_OVERHEAD, SUM_OVERHEAD = 3, 12, 3
# In cycles for each vector's worth of elements.
COPY, TRANSPOSE = 1.5, 3.5
# In cycles for each element whose place an index gives.
LOOKUP = 1
# In cycles for each term of a strip of rows, however short the strip is.
STRIP_OVERHEAD = 0.3
# In cycles, until the first weights of a tile have arrived.
FIRST_PANEL_OVERHEAD = 400


def stage_cycles(stage: Assign, tilings: Tilings) -> Amount:
    if packed := matrix.packed_factor(stage):
        return _panel_products(stage, packed, tilings)
    if stage.kind == "contract":
        return (_dot_products if tilings.lane(stage) in stage.over else _outer_products)(stage, tilings)
    if not stage.variables:
        return ex.cost([stage.value])
    machine, inner = tilings.machine, _vector_variable(stage, tilings)
    vector = (ex.cost([stage.value], inner) + len(stage.accesses)) / machine.vector_operations_per_cycle
    lanes = access.lanes(stage, machine)
    for element in stage.accesses:
        is_looked_up = any(inner in position.free for position in element.children)
        vector += LOOKUP * lanes if is_looked_up else TRANSPOSE * _crosses(element, inner, tilings)
    row = ceil(tilings.extent(inner), lanes) * vector
    overhead = HORIZONTAL_OVERHEAD if inner in stage.over else ROW_OVERHEAD
    return tilings.points(v for v in stage.variables if v is not inner) * (row + overhead)


def _vector_variable(stage: Assign, tilings: Tilings) -> Var:
    """What a contraction puts along the lanes stays there."""
    schedule = tilings.schedule
    axes = (axis for axis in schedule.axes if not schedule.lanes.isdisjoint(axis.variables))
    if lane := [v for axis in axes for v in stage.axes if v in axis.variables]:
        return lane[0]
    *outer, inner = access.channels_first(stage)
    if not stage.reduces or not any(_crosses(load, inner, tilings) for load in stage.loads):
        return inner
    return min((inner, *outer), key=lambda v: sum(_crosses(each, v, tilings) for each in stage.accesses))


def _crosses(element: Element, variable: Var, tilings: Tilings) -> bool:
    """Whether a vector along `variable` cuts across the rows of a buffer whose layout is fixed."""
    return element.buffer not in tilings.schedule.locals and access.stride(element, variable) > 1


def _dot_products(stage: Assign, tilings: Tilings) -> Amount:
    machine, lane = tilings.machine, tilings.lane(stage)
    small, large = sorted(access.factors(stage), key=lambda factor: access.points(access.used(factor, stage)))
    vectors = ceil(tilings.extent(lane), machine.lanes(stage.value.dtype))
    dots = tilings.points(v for v in stage.variables if v is not lane)
    # Each vector of the small factor is loaded again for every few rows of the large one.
    loading = machine.vector_bytes / 3 * cycles_per_byte(tilings.nbytes(small), machine)
    each = np.maximum(1.2 / machine.vector_operations_per_cycle, loading)
    packing = sum(_packing(factor, lane, 0, stage, tilings) for factor in (small, large))
    return dots * (vectors * each + SUM_OVERHEAD) + packing


def _outer_products(stage: Assign, tilings: Tilings) -> Amount:
    machine, lane, dtype = tilings.machine, tilings.lane(stage), stage.value.dtype
    lanes, (height, width) = machine.lanes(dtype), machine.matrix_tile
    wide, narrow = sorted(access.factors(stage), key=lambda factor: lane not in factor.free)
    rows, columns = tilings.points(v for v in stage.axes if v not in wide.free), tilings.extent(lane)
    if any(variable.from_data for variable in sym.free(lane.size)):
        # A length that varies ends in a panel that is on average half empty.
        columns = columns * (1 + lanes * width / (2 * access.points([lane])))
    terms = tilings.points(stage.over)
    depth = np.minimum(terms, matrix.depth(columns, dtype, machine))
    # A partial register tile takes about half as long as it saves.
    vectors = (ceil(columns, lanes) + ceil(columns, lanes * width) * width) / 2
    filled = (rows + ceil(rows, height) * height) / (2 * rows)
    # The wide factor is loaded again for each strip of rows.
    loading = machine.vector_bytes / height * cycles_per_byte(columns * depth * dtype.itemsize, machine)
    each = np.maximum(1 / machine.vector_operations_per_cycle, loading) + loading / 8 + SUM_OVERHEAD / depth
    cycles = tilings.points(v for v in stage.variables if v is not lane) * vectors * filled * each
    if isinstance(narrow, Element) and all(_crosses(narrow, term, tilings) for term in stage.over):
        # A strip takes part of a cache line for each term, and the next one comes back for the rest.
        delay = cycles_per_byte((machine.alignment + columns * dtype.itemsize) * depth, machine)
        cycles = cycles + ceil(rows, height) * terms * machine.alignment * delay * EXPOSED_BY_CONTRACTION
    cycles = (
        cycles + _packing(wide, lane, rows, stage, tilings) + _packing(narrow, None, columns, stage, tilings)
    )
    return cycles + tilings.points(stage.axes) / lanes * TRANSPOSE * _crosses(stage.target, lane, tilings)


def _panel_products(stage: Assign, packed: Element, tilings: Tilings) -> Amount:
    """Each panel in turn meets all the rows, in strips of nearly equal height."""
    machine, lane, dtype = tilings.machine, tilings.lane(stage), stage.value.dtype
    (height, width), narrow = machine.matrix_tile, access.factors(stage)[0]
    rows, terms = tilings.points(v for v in stage.axes if v not in packed.free), tilings.points(stage.over)
    panels = ceil(tilings.extent(lane), machine.panel(dtype))
    panels = panels * tilings.points(v for v in stage.axes if v in packed.free and v is not lane)
    strips = ceil(rows, height)
    loads = [load for load in stage.loads if load is not packed]
    revisited = sum(map(tilings.footprint, loads)) + terms * machine.panel(dtype) * packed.dtype.itemsize
    step = rows * (width / machine.vector_operations_per_cycle + cycles_per_byte(revisited, machine) / 3)
    # Cutting a window's channels breaks its runs, and the routine then starts anew for each row of taps.
    is_cut = tilings.extent(stage.over[-1]) < access.points(stage.over[-1:])
    restarts = is_cut * (tilings.points(stage.over[:-2]) - 1)
    cycles = panels * (terms * (step + strips * STRIP_OVERHEAD) + rows * width * SUM_OVERHEAD)
    cycles = cycles + panels * restarts * (rows * width * SUM_OVERHEAD + FIRST_PANEL_OVERHEAD)
    # A panel that is left over from those that go side by side has too few sums to keep the units busy.
    cycles = cycles + terms * (panels % matrix.panels_at_once(rows, machine)) + FIRST_PANEL_OVERHEAD
    if not isinstance(narrow, Element) or narrow.step(stage.over[-1]) != 1:
        copying = TRANSPOSE if any(_crosses(load, stage.over[-1], tilings) for load in loads) else COPY
        each = copying + ex.cost([narrow]) / machine.vector_operations_per_cycle
        cycles = cycles + tilings.points(narrow.free) / machine.lanes(dtype) * each
    turning = TRANSPOSE * _crosses(stage.target, lane, tilings)
    return cycles + rows * ROW_OVERHEAD + tilings.points(stage.axes) / machine.lanes(dtype) * turning


def _packing(factor: Expr, lane: Var | None, uses: Amount, stage: Assign, tilings: Tilings) -> Amount:
    """Cycles, for each run of the stage, to bring a factor into the form that the matrix unit reads."""
    machine = tilings.machine
    loads = [expr for expr in ex.walk([factor]) if isinstance(expr, Element)]
    each: Amount = COPY
    if lane is not None and any(_crosses(load, lane, tilings) for load in loads):
        each = TRANSPOSE
    elif isinstance(factor, Element):
        each = COPY * (
            factor.buffer not in tilings.schedule.locals
            and matrix.repays_packing(factor, stage, uses, machine)
        )
    each = each + ex.cost([factor]) / machine.vector_operations_per_cycle
    vectors = tilings.points(factor.free) / machine.lanes(stage.value.dtype)
    return vectors * each * tilings.repeats(factor.free) / tilings.repeats(stage.variables)
