"""Where a grid cuts a reduction or a scatter, each tile makes a partial result, which is combined later."""

from dataclasses import dataclass

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import computed_as
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages import access

# For each element of a scatter's target: the least points of the whole stage, and of one tile.
LEAST_POINTS, POINTS_PER_ELEMENT = 4, 16


@dataclass(frozen=True)
class Partial:
    """A tile writes `buffer`, after the indices `numbers`, in place of the stage's target.

    `before` and `after` run in the tile, and `finishing` once all tiles are done.
    """

    buffer: Buffer
    numbers: tuple[Int, ...]
    finishing: tuple[Assign, ...]
    before: tuple[Assign, ...] = ()
    after: tuple[Assign, ...] = ()


def partial_of(stage: Assign, numbers: tuple[Int, ...], counts: tuple[Int, ...]) -> Partial:
    """For the tile at `numbers`, among so many `counts` along what the stage combines."""
    whole, reducer = stage.target.buffer, stage.reducer
    assert reducer is not None
    order = sorted(range(len(whole.shape)), key=lambda d: -sym.typical(whole.layout[d]))
    strides = sym.dense_strides(
        counts + whole.shape, [*range(len(counts)), *(len(counts) + d for d in order)]
    )
    partials = Buffer("partial", "workspace", whole.dtype, counts + whole.shape, strides)
    parts, index = sym.axes_for(counts), sym.axes_for(whole.shape)

    def each(target: Element, value: Expr) -> Assign:
        return Assign(target, value, sym.variables(index), location=stage.location)

    combined = each(Element(whole, index), Element(partials, parts + index))
    combined = combined.replace(kind="reduce", reducer=reducer, over=sym.variables(parts))
    if stage.reduces:
        return Partial(partials, numbers, (combined,))
    # Neighbouring parts may share a cache line, so a tile scatters into a local.
    own, total = (
        Element(Buffer(whole.name, space, whole.dtype, whole.shape, strides[len(counts) :]), index)
        for space in ("local", "workspace")
    )
    merged = each(combined.target, ex.apply(reducer, combined.target, total))
    return Partial(
        own.buffer,
        (),
        finishing=(combined.replace(target=total), merged.renewed()),
        before=(each(own, ex.constant(identity(reducer, whole.dtype), whole.dtype)).renewed(),),
        after=(each(Element(partials, numbers + index), own).renewed(),),
    )


def repays_copies(stage: Assign) -> bool:
    """Whether it combines many points into few, and its rows lie one after another."""
    if stage.kind != "scatter" or not stage.reducer or access.memory_order(stage)[0] not in stage.over:
        return False
    target = stage.target.buffer
    if computed_as(target.dtype) != target.dtype:  # No reduction can combine such copies.
        return False
    return LEAST_POINTS * target.typical_bytes <= access.points(stage.variables) * target.dtype.itemsize


def least_tile(stage: Assign, variable: Var, size: Int) -> Int:
    """A scatter's tile has enough points to repay its copy, however long a run finds the target."""
    others = access.points(v for v in stage.variables if v is not variable)
    elements = sym.product(stage.target.buffer.shape)
    if stage.kind != "scatter" or isinstance(elements, int):
        return size
    return sym.maximum(size, sym.minimum(POINTS_PER_ELEMENT * elements // others, variable.size))
