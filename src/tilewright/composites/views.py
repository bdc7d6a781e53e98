"""Rearrangements that move no data. Each is an index map first, so that a front end can write through it."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap, Node, Shape, View


class Span(NamedTuple):
    """`length` places along one dimension, all of them within it."""

    start: Int
    length: Int
    step: int = 1


def broadcast_shape(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    result: list[Int] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


def broadcasting(shape: Shape, target: Shape) -> IndexMap:
    added = len(target) - len(shape)
    if added < 0 or any(size not in (1, wanted) for size, wanted in zip(shape, target[added:], strict=True)):
        raise ValueError(f"could not broadcast an array from shape {shape} into shape {target}")
    axes = sym.axes_for(target)
    return IndexMap(axes, tuple(0 if size == 1 else i for size, i in zip(shape, axes[added:], strict=True)))


def relabelling(shape: Shape, labels: Sequence[int], wanted: Sequence[int]) -> IndexMap:
    """Orders dimensions by label, as einsum does.

    A repeated label takes a diagonal. A label on only one side stands for a dimension of size 1.
    """
    sizes = dict(zip(labels, shape, strict=True))
    axes = sym.axes_for(sizes.get(label, 1) for label in wanted)
    axis_of = dict(zip(wanted, axes, strict=True))
    return IndexMap(axes, tuple(axis_of.get(label, 0) for label in labels))


def transposing(shape: Shape, order: Sequence[int]) -> IndexMap:
    return relabelling(shape, range(len(shape)), order)


def reshaping(shape: Shape, target: Shape) -> IndexMap:
    """Keeps the elements in C order."""
    if sym.product(shape) != sym.product(target):
        raise ValueError(f"cannot reshape an array of shape {shape} into shape {target}")
    axes = sym.axes_for(target)
    if [size for size in shape if size != 1] == [size for size in target if size != 1]:
        variables = iter(sym.variables(axes))
        return IndexMap(axes, tuple(0 if size == 1 else next(variables) for size in shape))
    if 0 in shape:
        return IndexMap(axes, (0,) * len(shape))
    flat = sym.dot(axes, sym.dense_strides(target))
    counts = [0, *(flat // stride for stride in sym.dense_strides(shape))]
    return IndexMap(axes, tuple(counts[axis + 1] - counts[axis] * size for axis, size in enumerate(shape)))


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
    length = sym.maximum(sym.minimum(*(shape[axis] - start for axis, start in starts.items())), 0)
    axes = sym.axes_for([*(size for axis, size in enumerate(shape) if axis not in starts), length])
    others = iter(axes)
    return IndexMap(
        axes, tuple(starts[axis] + axes[-1] if axis in starts else next(others) for axis in range(len(shape)))
    )


def windowing(shape: Shape, window: Shape, along: Sequence[int]) -> IndexMap:
    """Every placement of a sliding window. The window's own dimensions come last."""
    placements = list(shape)
    for axis, size in zip(along, window, strict=True):
        if sym.at_most(placements[axis] + 1, size):
            raise ValueError("window shape cannot be larger than input array shape")
        placements[axis] -= size - 1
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


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else view(x, reshaping(x.shape, shape))


def slice_along(x: Node, axis: int, entry: "Span | Int") -> Node:
    return view(x, slicing_along(x.shape, axis, entry))


def with_unit_axes(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape`, with a new dimension of size 1 at each of `axes`, which count in the result."""
    sizes = iter(shape)
    return tuple(1 if axis in axes else next(sizes) for axis in range(len(shape) + len(axes)))


def expand_dims(x: Node, axes: Sequence[int]) -> Node:
    return reshape(x, with_unit_axes(x.shape, axes))
