"""Scatters whose points can go in any order, and so be shared among cores."""

from tilewright.cuda.sizes import CHUNK
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64
from tilewright.ir.expressions import Element
from tilewright.ir.levels import Kernel
from tilewright.ir.statements import Assign, Statement
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

ATOMIC_REDUCERS = {"add": "add", "maximum": "max", "minimum": "min"}
# Settling which point wins takes two more launches, and a word for each place that a point might hit.
LEAST_POINTS, WINNERS_PER_POINT, MANY_WINNERS = 512, 64, 1 << 22


def is_atomic(stage: Statement) -> bool:
    """Integers give one result in any order. Floats don't, and results must repeat."""
    if not isinstance(stage, Assign) or stage.kind != "scatter":
        return False
    return (
        stage.reducer in ATOMIC_REDUCERS
        and stage.value.dtype.kind in "iu"
        and stage.value.dtype.itemsize >= 4
    )


def shared_out(kernel: Kernel) -> Kernel:
    """A kernel that is one atomic scatter gets a tile for each chunk of its points."""
    match kernel.body:
        case [Assign(over=(point, *others)) as stage] if is_atomic(stage):
            size = max(1, CHUNK // 4 // access.points((*stage.axes, *others)))
            tile = Var("t", sym.ceil_divide(point.size, size))
            inner = Var(point.name, sym.minimum(size, point.size - size * tile))
            part = stage.reindexed({point: size * tile + inner}, {point: (inner,)})
            return kernel.replace(grid=(*kernel.grid, tile), body=(part,))
    return kernel


def unordered(scatter: Assign, previous: Statement | None) -> list[Assign]:
    """Stages with the same effect as a scatter in which the last point wins. They may be just itself."""
    if scatter.reducer:
        return [scatter]
    if _rises_over_fill(scatter, previous):
        return [scatter.replace(reducer="maximum")]
    target, points = scatter.target, access.points(scatter.over)
    placed = [d for d, entry in enumerate(target.index) if entry not in scatter.axes]
    shape = tuple(target.buffer.shape[d] for d in placed)
    # A row of each element's own positions would need a winner for each.
    is_plain = all(sym.free(target.index[d]).isdisjoint(scatter.axes) for d in placed)
    is_affordable = sym.typical(sym.product(shape)) <= max(WINNERS_PER_POINT * points, MANY_WINNERS)
    if not (is_plain and is_affordable and points >= LEAST_POINTS):
        return [scatter]

    winners, sizes = Buffer("winners", "workspace", I64, shape), [variable.size for variable in scatter.over]
    winner, steps = Element(winners, tuple(target.index[d] for d in placed)), sym.dense_strides(sizes)
    found = ex.as_integer(winner, sym.product(sizes))
    point = {
        v: found // step % v.size if len(sizes) > 1 else found
        for v, step in zip(scatter.over, steps, strict=True)
    }
    number, location = ex.index(sym.dot(scatter.over, steps)), scatter.location
    # In the first and the last of these, points that meet all write the same value.
    stages = (
        Assign(winner, ex.index(0), scatter.over, location=location),
        scatter.replace(target=winner, value=number, axes=(), reducer="maximum"),
        Assign(target, ex.substitute(scatter.value, point), scatter.over + scatter.axes, location=location),
    )
    return [stage.renewed() for stage in stages]


def _rises_over_fill(scatter: Assign, previous: Statement | None) -> bool:
    """Whether its values rise from a fill that is below them all, so that the last is the greatest."""
    match previous, scatter:
        case Assign(target, ex.Constant(value=fill), axes, "map"), Assign(
            value=ex.Index(value), over=(point,)
        ):
            is_whole = target.index == axes and tuple(axis.size for axis in axes) == target.buffer.shape
            rises = target.buffer is scatter.target.buffer and sym.coefficient(value, point) == 1
            return is_whole and rises and sym.at_most(int(fill), value)
    return False
