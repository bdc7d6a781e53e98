"""Packs a factor that every trip of a loop reads before the loop, as a constant is packed while compiling."""

from collections.abc import Iterator

from tilewright.cpu.weights.packing import suits_panels
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Loop, Statement, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.forming import without_empty_axes
from tilewright.passes.stages.pieces import LEAST_TRIPS, changing_needs
from tilewright.passes.stages.staging import is_linear


def pack_invariants(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    def for_each_core(loop: Statement) -> Statement:
        """A copy that fits a core's own memory is quicker to make there than to fetch from another's."""
        if not isinstance(loop, Loop) or not loop.independent or sym.most(loop.stop) > machine.cores:
            return loop
        room = machine.largest_private.size
        return loop.replace(body=tuple(part for s in loop.body for part in _packed(s, room, machine)))

    return tuple(part for s in body for part in _packed(for_each_core(s), machine.shared.size, machine))


def _packed(loop: Statement, room: int, machine: Machine) -> list[Statement]:
    """The copies that each fit in `room` bytes, and then the loop."""
    repeats = any(isinstance(s, Loop) and sym.typical(s.stop) >= LEAST_TRIPS for s in walk([loop]))
    if not isinstance(loop, Loop) or not repeats:
        return [loop]
    fills: list[Statement] = []

    def change(stage: Statement) -> list[Statement]:
        if not isinstance(stage, Assign) or stage.kind != "contract" or matrix.packed_factor(stage):
            return [stage]
        for side, columns in enumerate(access.own_variables(stage)):
            weights, other = access.factors(stage)[:: -1 if side else 1]
            if not columns or not isinstance(weights, Element) or changing_needs(weights, stage, loop):
                continue
            if suits_panels(stage, weights, other, columns[-1], machine) and _repays(
                weights, stage, room, machine
            ):
                packed = _panels_for(weights, stage, columns[-1], machine)
                fills.extend(_fills(packed, weights, stage, columns[-1], machine))
                return [stage.replace(value=ex.apply("multiply", other, packed))]
        return [stage]

    changed = transform([loop], change)
    return [*fills, *changed] if fills else [loop]


def _repays(weights: Element, stage: Assign, room: int, machine: Machine) -> bool:
    """Whether it is a plain matrix that fits, and the other factor doesn't fill the vectors as it is."""
    variables, along = access.used(weights, stage), access.contiguous_variable(stage.target, stage.axes)
    return (
        is_linear(weights, variables)
        and weights.free >= set(stage.over)
        and access.points(variables) * weights.dtype.itemsize <= min(room, weights.buffer.typical_bytes)
        and (along is None or along in variables or access.points([along]) < machine.lanes(weights.dtype))
    )


def _panels_for(weights: Element, stage: Assign, column: Var, machine: Machine) -> Element:
    panel = machine.panel(weights.dtype)
    batch = [v for v in stage.axes if v in weights.free and v is not column]
    panels = column.size // panel + (column.size % panel != 0)
    shape = (*(v.size for v in batch), panels, *(v.size for v in stage.over), panel, 1)
    buffer = Buffer("packed", "workspace", weights.dtype, shape, sym.dense_strides(shape), packed=True)
    return Element(buffer, matrix.packed_index(batch, column, stage.over, weights.dtype, panel))


def _fills(
    packed: Element, weights: Element, stage: Assign, column: Var, machine: Machine
) -> Iterator[Assign]:
    """The whole panels, and then the last one, with zeros for the columns that it lacks."""
    panel = machine.panel(weights.dtype)
    fill = Assign(packed, weights, tuple(access.used(weights, stage)), location=stage.location)

    def part(first: Int, panels: Int, width: Int) -> Assign:
        number, lane = Var("p", panels), Var(column.name, width)
        return fill.reindexed({column: (first + number) * panel + lane}, {column: (number, lane)}).renewed()

    whole, left_over = column.size // panel, column.size % panel
    yield from without_empty_axes(part(0, whole, panel))
    if left_over != 0:
        yield part(whole, 1, panel).replace(value=ex.constant(0, weights.dtype))
        yield part(whole, 1, left_over)
