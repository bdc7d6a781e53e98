"""Rearrangements that move no data. Each is an index map first, so that a front end can write through it."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.composites import sizes
from tilewright.composites.broadcasting import broadcast_shape as broadcast_shape
from tilewright.composites.broadcasting import broadcasting as broadcasting
from tilewright.composites.reshaping import reshaping as reshaping
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap, Node, Shape, View


class Span(NamedTuple):
    """`length` places along one dimension, all of them within it."""

    start: Int
    length: Int
    step: Int = 1


def relabelling(shape: Shape, labels: Sequence[int], wanted: Sequence[int]) -> IndexMap:
    """Orders dimensions by label, as einsum does.

    A repeated label takes a diagonal. A label on only one side stands for a dimension of size 1.
    """
    size_of: dict[int, Int] = {}
    for label, size in zip(labels, shape, strict=True):
        size_of[label] = sizes.same_size(
            size_of.get(label, size), size, "dimensions that must match differ in size"
        )
    axes = sym.axes_for(size_of.get(label, 1) for label in wanted)
    axis_of = dict(zip(wanted, axes, strict=True))
    return IndexMap(axes, tuple(axis_of.get(label, 0) for label in labels))


def transposing(shape: Shape, order: Sequence[int]) -> IndexMap:
    return relabelling(shape, range(len(shape)), order)


def slicing(entries: Sequence["Span | Int | None"]) -> IndexMap:
    """A span keeps part of a dimension, an integer drops it, and None adds one of size 1."""
    kept = [entry or Span(0, 1) for entry in entries if entry is None or isinstance(entry, Span)]
    axes = sym.axes_for(span.length for span in kept)
    remaining, index = iter(axes), []
    for entry in entries:
        if entry is None:
            next(remaining)
        else:
            index.append(entry.start + next(remaining) * entry.step if isinstance(entry, Span) else entry)
    return IndexMap(axes, tuple(index))


def slicing_along(shape: Shape, axis: int, entry: "Span | Int") -> IndexMap:
    return slicing([entry if other == axis else Span(0, size) for other, size in enumerate(shape)])


def diagonal_of(shape: Shape, offset: Int, rows: int, columns: int) -> IndexMap:
    """The diagonal becomes the last dimension."""
    starts = {rows: sym.maximum(-offset, 0), columns: sym.maximum(offset, 0)}
    length = sizes.as_size(sizes.lesser(*(shape[axis] - start for axis, start in starts.items())))
    axes = sym.axes_for([*(size for axis, size in enumerate(shape) if axis not in starts), length])
    others = iter(axes)
    return IndexMap(
        axes, tuple(starts[axis] + axes[-1] if axis in starts else next(others) for axis in range(len(shape)))
    )


def windowing(shape: Shape, window: Shape, along: Sequence[int]) -> IndexMap:
    """Every placement of a sliding window. The window's own dimensions come last."""
    placements = list(shape)
    for axis, size in zip(along, window, strict=True):
        sizes.ensure(
            placements[axis] - size, ValueError, "window shape cannot be larger than input array shape"
        )
        placements[axis] = sizes.as_size(placements[axis] - size + 1)
    axes = sym.axes_for([*placements, *window])
    index = list(axes[: len(shape)])
    for axis, within in zip(along, axes[len(shape) :], strict=True):
        index[axis] += within
    return IndexMap(axes, tuple(index))


def view(x: Node, map: IndexMap) -> Node:
    if map.is_identity(x.shape):
        return x
    return Full(x.value, map.shape, x.dtype) if isinstance(x, Full) else View(x, map)


def broadcast_to(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if isinstance(x, Full) and not x.shape:
        return Full(x.value, shape, x.dtype)
    return view(x, broadcasting(x.shape, shape))


def trimmed(x: Node, shape: Shape) -> Node:
    """`x` at a shape that `sizes.same_size` has found equal to its own."""
    return x if x.shape == shape else view(x, IndexMap.of(shape, lambda *index: index))


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else view(x, reshaping(x.shape, shape))


def slice_along(x: Node, axis: int, entry: "Span | Int") -> Node:
    return view(x, slicing_along(x.shape, axis, entry))


def with_unit_axes(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape`, with a new dimension of size 1 at each of `axes`, which count in the result."""
    remaining = iter(shape)
    return tuple(1 if axis in axes else next(remaining) for axis in range(len(shape) + len(axes)))


def expand_dims(x: Node, axes: Sequence[int]) -> Node:
    return reshape(x, with_unit_axes(x.shape, axes))
