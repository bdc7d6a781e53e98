"""Tensors put together from pieces, copies and borders of others."""

from collections.abc import Callable, Sequence

from tilewright.composites import elementwise as el
from tilewright.composites import guards, sizes, views
from tilewright.composites.indexing import Region
from tilewright.composites.views import Span
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import Number
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap, Node, Shape

NARROW = 8


def _resized(shape: Shape, axis: int, size: Int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _listed(parts: Sequence[Node]) -> str:
    return " ".join(guards.shown(x.shape) for x in parts)


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    message = f"the arrays must match on every axis but axis {axis}, and have shapes {_listed(parts)}"
    if any(x.ndim != parts[0].ndim for x in parts):
        raise ValueError(message)
    across = sizes.same_shape([_resized(x.shape, axis, 0) for x in parts], message)
    shape = _resized(across, axis, sym.total(x.shape[axis] for x in parts))
    return joined([views.trimmed(x, _resized(across, axis, x.shape[axis])) for x in parts], axis, shape)


def joined(parts: Sequence[Node], axis: int, shape: Shape) -> Node:
    """Parts that are known to make up `shape`."""
    result: Node = Full(None, shape, parts[0].dtype)
    start: Int = 0
    for x in parts:
        if x.shape == shape:
            return x
        result = Region(views.slicing_along(shape, axis, Span(start, x.shape[axis]))).write(result, x)
        start += x.shape[axis]
    return result


def stack(parts: Sequence[Node], axis: int) -> Node:
    each = sizes.same_shape(
        [x.shape for x in parts], f"the arrays must have one shape, and have {_listed(parts)}"
    )
    shape = (*each[:axis], len(parts), *each[axis:])
    result: Node = Full(None, shape, parts[0].dtype)
    for place, x in enumerate(parts):
        result = Region(views.slicing_along(shape, axis, place)).write(result, views.trimmed(x, each))
    return result


def pad(x: Node, widths: Sequence[tuple[Int, Int]], value: Node) -> Node:
    """Surrounds `x` with a scalar."""
    pairs = list(zip(x.shape, widths, strict=True))
    border = views.broadcast_to(value, tuple(before + size + after for size, (before, after) in pairs))
    return Region(views.slicing([Span(before, size) for size, (before, _) in pairs])).write(border, x)


def _bounced(place: Int, period: Int, mirror: Int) -> Int:
    return sym.minimum(place % period, mirror - place % period)


# Which element stands at a place outside range(size).
BORDERS: dict[str, Callable[[Int, Int], Int]] = {
    "edge": lambda place, size: sym.minimum(sym.maximum(place, 0), size - 1),
    "wrap": lambda place, size: place % size,
    "reflect": lambda place, size: _bounced(place, sym.maximum(2 * size - 2, 1), 2 * size - 2),
    "symmetric": lambda place, size: _bounced(place, 2 * size, 2 * size - 1),
}


def _is_narrow(width: Int, size: Int) -> bool:
    """Whether such a border is cheaper as a bend in a view's index than as a piece of a copy."""
    # The border of a symbolic size goes a point at a time, so it must be a smaller part.
    widest = size // 4 if isinstance(size, int) else max(3, (guards.example(size) or sym.typical(size)) // 16)
    return isinstance(width, int) and abs(width) <= min(NARROW, widest)


def extend(x: Node, axis: int, before: Int, after: Int, mode: str) -> Node:
    """Continues `x` beyond both ends of `axis`, in one of the ways in `BORDERS`."""
    if before == after == 0:
        return x
    size, message = x.shape[axis], f"can't extend empty axis {axis} using mode {mode!r}"
    if not sizes.ensure(size - sym.minimum(before + after, 1), ValueError, message):
        size = sizes.after_checks(sym.maximum(size, 1), 1, size)

    def border(start: Int, length: Int) -> Node:
        axes = sym.axes_for(_resized(x.shape, axis, length))
        return views.view(x, IndexMap(axes, _resized(axes, axis, BORDERS[mode](start + axes[axis], size))))

    if _is_narrow(before, size) and _is_narrow(after, size):
        return border(-before, before + size + after)
    return concatenate([border(-before, before), x, border(size, after)], axis)


def roll(x: Node, shift: Int, axis: int) -> Node:
    size = x.shape[axis]
    if _is_narrow(shift, size):
        axes = sym.axes_for(x.shape)
        place = (axes[axis] - shift) % sym.maximum(size, 1)
        return views.view(x, IndexMap(axes, _resized(axes, axis, place)))
    moved = sym.minimum(shift % sizes.greater(size, 1), size)
    spans = Span(size - moved, moved), Span(0, size - moved)
    return concatenate([views.slice_along(x, axis, span) for span in spans], axis)


def _duplicated(x: Node, counts: Sequence[Int], whole: bool) -> Node:
    pairs = list(zip(counts, x.shape, strict=True))
    spaced = views.expand_dims(x, range(0 if whole else 1, 2 * x.ndim, 2))
    copies = views.broadcast_to(spaced, tuple(size for pair in pairs for size in pair[:: 1 if whole else -1]))
    return views.reshape(copies, tuple(count * size for count, size in pairs))


def tile(x: Node, counts: Sequence[Int]) -> Node:
    """Repeats the whole of `x` along each axis."""
    return _duplicated(x, counts, whole=True)


def repeat(x: Node, count: Int, axis: int) -> Node:
    """Repeats each element along one axis."""
    return _duplicated(x, _resized((1,) * x.ndim, axis, count), whole=False)


def _compare_diagonal(operator: str, shape: Shape, offset: Int) -> Node:
    """Compares each element's column with that of the diagonal `offset` in its row."""
    return el.apply(operator, el.iota(shape, lambda _, j: j), el.iota(shape, lambda i, _: i + offset))


def on_diagonal(shape: Shape, offset: Int) -> Node:
    return _compare_diagonal("equal", shape, offset)


def up_to_diagonal(shape: Shape, offset: Int) -> Node:
    return _compare_diagonal("less_equal", shape, offset)


def lower_triangle(x: Node, offset: Int, fill: Number = 0) -> Node:
    return el.where(up_to_diagonal(x.shape[-2:], offset), x, fill)


def upper_triangle(x: Node, offset: Int, fill: Number = 0) -> Node:
    return el.where(up_to_diagonal(x.shape[-2:], offset - 1), fill, x)
