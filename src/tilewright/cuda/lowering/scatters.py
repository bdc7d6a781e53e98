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
from tilewright.passes import access

ATOMIC_REDUCERS = {"add": "add", "maximum": "max", "minimum": "min"}
# Settling who wins passes over the whole target, which pays unless that is this many times the points.
LARGEST_TARGET = 64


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
    is_many = points >= CHUNK and sym.typical(sym.product(shape)) <= LARGEST_TARGET * points
    is_never_empty = all(sym.at_most(1, variable.size) for variable in scatter.over)
    if not (is_plain and is_many and is_never_empty and access.points(scatter.axes) < CHUNK // 4):
        return [scatter]

    winners, sizes = Buffer("winners", "workspace", I64, shape), [variable.size for variable in scatter.over]
    places, steps = sym.axes_for(shape), sym.dense_strides(sizes)
    winner, number = Element(winners, places), ex.index(sym.dot(scatter.over, steps))
    found = ex.as_integer(ex.apply("maximum", winner, ex.index(0)), sym.product(sizes))
    point = {
        variable: found // step % variable.size for variable, step in zip(scatter.over, steps, strict=True)
    }
    index = dict(zip(placed, places, strict=True))
    element = Element(target.buffer, tuple(index.get(d, entry) for d, entry in enumerate(target.index)))
    value = ex.apply(
        "where", ex.apply("less", winner, ex.index(0)), element, ex.substitute(scatter.value, point)
    )
    claims = Element(winners, tuple(target.index[d] for d in placed))
    stages = (
        Assign(winner, ex.index(-1), sym.variables(places), location=scatter.location),
        scatter.replace(target=claims, value=number, axes=(), reducer="maximum"),
        Assign(element, value, (*sym.variables(places), *scatter.axes), location=scatter.location),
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
