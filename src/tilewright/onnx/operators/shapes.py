"""Making, measuring, reshaping, joining and padding tensors."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.composites import guards, sizes
from tilewright.frontend.integers import Boolean, unwrap
from tilewright.frontend.operands import as_array
from tilewright.ir import dtypes
from tilewright.ir.dtypes import F32, I64, Array
from tilewright.layers.arrays import arange, constructor, greater, widened
from tilewright.layers.indexing import on_axis
from tilewright.onnx.table import define, operator
from tilewright.onnx.tensors import dtype_of
from tilewright.onnx.values import (
    Listed,
    boxed,
    choose,
    constant,
    integer,
    integers,
    known,
    known_axes,
)

full, eye = constructor(np.full), constructor(np.eye)

define(
    Shape=lambda x, start=0, end=None: Listed(boxed(x.shape[start:end]), I64),
    Size=lambda x: Listed(boxed(x.size), I64),
    Transpose=lambda x, perm=None: x.transpose(perm),
    Concat=lambda *parts, axis=1: np.concatenate(parts, axis),
    Unsqueeze=lambda x, axes: np.expand_dims(x, known_axes(axes)),
    Squeeze=lambda x, axes=None: np.squeeze(x, None if axes is None else known_axes(axes)),
    Flatten=lambda x, axis: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    Trilu=lambda x, k=None, *, upper: (np.triu if upper else np.tril)(x, 0 if k is None else integer(k)),
    EyeLike=lambda x, k, dtype=0: eye(*x.shape, k, dtype_of(dtype) if dtype else x.dtype),
)
operator("Tile", since=6)(lambda x, repeats: np.tile(x, integers(repeats)))


@operator("Constant")
def literal(
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Any:
    forms = (value, None), (value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64)
    (array,) = (np.asarray(given, dtype) for given, dtype in forms if given is not None)
    return constant(array)


@operator("ConstantOfShape")
def constant_of_shape(shape: Any, value: Array | None = None) -> Any:
    return full(integers(shape), np.float32(0) if value is None else value.reshape(()))


@operator("Range")
def count_up(start: Any, limit: Any, delta: Any) -> Any:
    if not dtypes.is_float(start.dtype):
        return arange(integer(start), integer(limit), integer(delta), dtype=start.dtype)
    first, end, step = (widened(x.reshape(())) for x in (start, limit, delta))
    count = greater(integer(np.ceil((end - first).astype(np.float64) / step).astype(I64)), 0)
    return (first + arange(count, dtype=first.dtype) * step).astype(start.dtype, copy=False)


@operator("Reshape")
def reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    """A size of 0 stands for the old one, and -1 for what is left. Either may arrive at run time."""
    given = integers(shape)
    target = list(given)
    for axis, (size, old) in enumerate(zip(given, () if allowzero else x.shape, strict=False)):
        if unwrap(size) != unwrap(old):
            target[axis] = choose(size == 0, old, size)
    is_left = [size == -1 for size in given]
    if any(type(test) is Boolean for test in is_left):
        others = math.prod(choose(test, 1, size) for test, size in zip(is_left, target, strict=True))
        target = [
            choose(test, x.size // greater(others, 1), size)
            for test, size in zip(is_left, target, strict=True)
        ]
    elif not allowzero and all(type(size) is int for size in given) and given.count(-1) == 1 and 0 in given:
        # The sizes that are kept cancel, even that of an empty batch.
        rest = math.prod(old for axis, old in enumerate(x.shape) if given[axis : axis + 1] != [0])
        target[given.index(-1)] = rest // math.prod(size for size in given if size > 0)
    return x.reshape(target)


@operator("Expand")
def expand(x: Any, shape: Any) -> Any:
    """Both ways: a 1 in `shape` keeps the old size."""
    target = []
    for old, size in itertools.zip_longest(x.shape[::-1], integers(shape)[::-1], fillvalue=1):
        if unwrap(old) == unwrap(size) or (is_one := old == 1) is True:
            target.append(size)
        elif is_one is False:
            sizes.same_size(unwrap(choose(size == 1, old, size)), unwrap(old), "the shapes don't broadcast")
            target.append(old)
        else:
            target.append(choose(size == 1, old, size))
    return np.broadcast_to(x, target[::-1])


def pieces(x: Any, lengths: list[Any], axis: int) -> list[Any]:
    axis = normalize_axis_index(axis, x.ndim)
    ends = list(itertools.accumulate(lengths, initial=0))
    sizes.same_size(unwrap(ends[-1]), unwrap(x.shape[axis]), "the pieces don't add up to the axis's length")
    return [x[on_axis(x, axis, slice(*pair))] for pair in itertools.pairwise(ends)]


@operator("Split")
def split(x: Any, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int = 0) -> tuple[Any, ...]:
    if split is not None and (lengths := integers(split)):
        return tuple(pieces(x, lengths, axis))
    step = -(-x.shape[axis] // outputs)
    return tuple(pieces(x, [*[step] * (outputs - 1), x.shape[axis] - step * (outputs - 1)], axis))


@operator("Pad", since=2)
def pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Any:
    """A negative width crops."""
    along, given = range(x.ndim) if axes is None else known_axes(axes), integers(pads)
    widths = [(0, 0)] * x.ndim
    for axis, pair in zip(along, zip(given[: len(along)], given[len(along) :], strict=True), strict=True):
        widths[axis] = pair
    sides = list(zip(x.shape, widths, strict=True))
    kept = x[tuple(slice(greater(-a, 0), greater(size - greater(-b, 0), 0)) for size, (a, b) in sides)]
    added: Any = [(greater(before, 0), greater(after, 0)) for before, after in widths]
    if mode != "constant":
        return np.pad(kept, added, mode)  # type: ignore[call-overload]
    # What is cropped beyond the whole of an axis comes off the padding at its other end.
    for axis, (size, (before, after)) in enumerate(sides):
        if not (guards.proved(unwrap(size + before)) and guards.proved(unwrap(size + after))):
            ends = as_array([before, after], I64)
            added[axis] = integers(np.maximum(ends + np.minimum(size + ends[::-1], 0), 0))
    return np.pad(kept, added, constant_values=0 if value is None or not np.size(value) else value)


@operator("DepthToSpace")
def depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth")
def space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b**2, h // b, w // b)


operator("Dropout")(lambda x, ratio, is_test=1: (x, np.ones_like(x)))


@operator("Dropout", since=10)
def dropout(x: Any, ratio: Any = None, training: Any = None) -> tuple[Any, Any]:
    if known(training, "the training mode") and (ratio is None or known(ratio, "the ratio in training")):
        raise NotImplementedError("random numbers aren't supported. Export the model for inference")
    return x, full(x.shape, True)
