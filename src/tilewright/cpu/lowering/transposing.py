"""Transposes the tile of a load that a stage's vectors would cut across."""

from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Loop, Statement
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, staging

# A transposition moves at least this many rows and columns at once.
SHORTEST_TURNED = 4


def is_worth_turning(load: Element, stage: Assign, vector: Var, machine: Machine) -> bool:
    """Whether to transpose the load's tile, so that it is contiguous along `vector`."""
    if (
        not access.DENSE_STRIDE < access.stride(load, vector) < float("inf")
        or load.children
        or not staging.is_linear(load, stage.variables)
    ):
        return False
    run = contiguous_run(load, stage, vector)
    if (
        min(access.points(run), access.points([vector])) < SHORTEST_TURNED
        or load.buffer is stage.target.buffer
    ):
        return False
    size = access.points(load.free.intersection(stage.variables)) * load.dtype.itemsize
    return (load is stage.value and len(run) == 1) or size <= 8 * machine.largest_private.size


def contiguous_run(load: Element, stage: Assign, vector: Var) -> list[Var]:
    """The contiguous variable. If it is short, as a filter's taps are, those that continue it come first."""
    run: list[Var] = []
    while isinstance(length := sym.product(v.size for v in run), int) and length < SHORTEST_TURNED**2:
        outer = [v for v in stage.variables if v is not vector and v not in run and load.step(v) == length]
        if not outer or (len(run) == 1 and length % SHORTEST_TURNED == 0):
            break
        run.insert(0, outer[0])
    return run


def turned_copy(load: Element, stage: Assign, vector: Var) -> tuple[Element, Assign]:
    """The load's place in a local that is contiguous along `vector`, and the copy that fills that."""
    run = contiguous_run(load, stage, vector)
    others = (v for v in access.memory_order(stage) if v in load.free and v not in (*run, vector))
    turned = staging.local("turned", load.dtype, [*others, *run, vector], stage)
    whole = Var(run[-1].name, sym.product(v.size for v in run))
    places: dict[Var, Int] = {}
    rest: Int = whole
    for variable in reversed(run[1:]):
        rest, places[variable] = rest // variable.size, rest % variable.size
    flat: dict[Var, tuple[Var, ...]] = {**dict.fromkeys(run, ()), run[0]: (whole,)}
    return turned, staging.copy(turned, load, stage).reindexed(places | {run[0]: rest}, flat)


def transposition(copy: Assign, vector: Var, machine: Machine) -> Statement | None:
    assert isinstance(copy.value, Element)
    across = access.contiguous_variable(copy.value, copy.axes)
    assert across is not None
    if staging.is_linear(copy.target, copy.axes) and copy.target.step(vector) == 1:
        return copy.replace(axes=tuple(staging.innermost(staging.innermost(copy.axes, across), vector)))
    # Into packed panels, one at a time.
    width = machine.panel(copy.value.dtype)
    panel = Var("p", sym.ceil_divide(vector.size, width))
    column = Var(
        vector.name,
        width
        if sym.known_divisor(vector.size) % width == 0
        else sym.minimum(width, vector.size - panel * width),
    )
    part = copy.reindexed({vector: panel * width + column}, {vector: (column,)})
    if (
        copy.target.buffer.space == "local"
        and staging.is_linear(part.target, part.axes)
        and part.target.step(column) == 1
    ):
        return Loop(
            panel,
            0,
            panel.size,
            (part.replace(axes=tuple(staging.innermost(staging.innermost(part.axes, across), column))),),
        )
    return None
