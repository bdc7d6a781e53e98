"""Products and norms.

`np.linalg.norm` and its kin take every order that needs no singular values.
"""

import collections
import itertools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.composites import contractions, guards, sizes, views
from tilewright.composites.contractions import Factor
from tilewright.frontend.diagnostics import OUTSIDE
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.layouts import Layout, common_order, named_order
from tilewright.frontend.operands import (
    as_array,
    as_axes,
    convert,
    deliver,
    dtype_from,
    plain,
    promoted,
    require_cast,
    supported,
)
from tilewright.frontend.operations import constructors, joining, shapes
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import F64, DType

# That of matmul depends on its operands.
SIGNATURES = {"matmul": "", "vecdot": "k,k->", "matvec": "mk,k->m", "vecmat": "k,kn->n"}


def generalised_ufunc(
    ufunc: np.ufunc, left: Tracer, right: Tracer, dtype: DType, out: Any = None, *, axis: Any = None
) -> Tracer:
    if axis is not None:
        if ufunc is not np.vecdot:
            raise TypeError(f"{ufunc.__name__} takes no `axis`")
        left, right = shapes.moveaxis(left, axis, -1), shapes.moveaxis(right, axis, -1)
    signature = SIGNATURES[ufunc.__name__] or contractions.matmul_signature(left.ndim, right.ndim)
    node = contractions.batched(convert(left, dtype), convert(right, dtype), signature)
    *cores, output = map(len, signature.replace("->", ",").split(","))
    batches = [Layout(x.sizes[:-n], x.layout.strides[:-n]) for x, n in zip((left, right), cores, strict=True)]
    batch = node.ndim - output
    return deliver(node, [*common_order(batches, batch), *range(batch, node.ndim)], out)


implements(np.linalg.matmul)(lambda x1, x2, /: np.matmul(as_array(x1), x2))


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return np.vecdot(shapes.moveaxis(x1, axis, -1), shapes.moveaxis(x2, axis, -1))


def _summed(x: Tracer, y: Tracer, left_axes: Any, right_axes: Any, out: Any = None) -> Tracer:
    dtype = dtype_from(np.dot, x, y)
    axes = as_axes(left_axes, x.ndim), as_axes(right_axes, y.ndim)
    return deliver(contractions.tensordot(convert(x, dtype), convert(y, dtype), *axes), None, out, "no")


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    left_axes, right_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    return Tracer.fresh(_summed(as_array(a), as_array(b), left_axes, right_axes).node)


@implements(np.dot)
@method("dot")
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    x, y = as_array(a), as_array(b)
    return _summed(x, y, -1, max(y.ndim - 2, 0), out) if x.sizes and y.sizes else _summed(x, y, (), (), out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tracer:
    x, y = as_array(a), as_array(b)
    return _summed(x, y, -1, -1) if x.sizes and y.sizes else dot(x, y)


implements(np.vdot)(lambda a, b, /: dot(shapes.ravel(a), shapes.ravel(b)))


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(shapes.ravel(a)[:, None], shapes.ravel(b), out=out)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    ndim = max(as_array(a).ndim, as_array(b).ndim)
    x, y = shapes.with_leading_axes(a, ndim), shapes.with_leading_axes(b, ndim)
    blocks = shapes.expand_dims(x, range(1, 2 * ndim, 2)) * shapes.expand_dims(y, range(0, 2 * ndim, 2))
    return blocks.reshape(tuple(map(operator.mul, x.sizes, y.sizes)))


@implements(np.linalg.cross)
def cross_in_space(a: Any, b: Any, *, axis: Any = -1) -> Any:
    return _cross(_components(a, axis), _components(b, axis), axis)


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = _components(a, axisa, may_be_planar=True), _components(b, axisb, may_be_planar=True)
    np.cross(np.zeros(len(x)), np.zeros(len(y)))  # NumPy is phasing out vectors of two, and says so.
    return _cross(x, y, axisc)


def _components(vectors: Any, axis: Any, may_be_planar: bool = False) -> list[Any]:
    x = shapes.moveaxis(vectors, axis, 0)
    count = 2 if may_be_planar and guards.presume_equal(x.sizes[0], 2) else 3
    sizes.same_size(x.sizes[0], count, "a cross product needs vectors of three components")
    return [x[i] for i in range(count)]


def _cross(x: list[Any], y: list[Any], axis: Any) -> Any:
    def minor(i: int, j: int) -> Any:
        """A missing component has no term, as a product with 0 might be NaN."""
        if i >= len(x) or j >= len(y):
            return -(x[j] * y[i])
        return x[i] * y[j] - x[j] * y[i] if j < len(x) and i < len(y) else x[i] * y[j]

    if len(x) == len(y) == 2:
        return as_array(minor(0, 1))[...]
    return shapes.moveaxis(joining.stack([minor(1, 2), minor(2, 0), minor(0, 1)], -1), -1, axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Tracer:
    chain = list(map(as_array, arrays))
    labels = [[place, place + 1] for place in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    message = f"shapes {' '.join(guards.shown(x.sizes) for x in chain)} are not aligned"
    for x, y in itertools.pairwise(chain):
        sizes.same_shape([x.sizes[-1:], y.sizes[:1]], message)
    return einsum(*(item for pair in zip(chain, labels, strict=True) for item in pair), out=out, order="C")


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    x, count = as_array(a), operator.index(n)
    message = "the last 2 dimensions of the array must be square"
    if x.ndim < 2:
        raise ValueError(message)
    sizes.same_size(x.sizes[-1], x.sizes[-2], message)
    if count < 0:
        raise NotImplementedError(f"a negative matrix power needs an inverse, so {OUTSIDE}")
    if count <= 1:
        return x if count else constructors.full_like(x, constructors.eye(x.sizes[-1]))
    half = matrix_power(x, count // 2)
    return half @ half @ x if count % 2 else half @ half


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    x, y = as_array(a), as_array(v)
    if x.ndim != 1 or y.ndim != 1 or not x.size or not y.size:
        raise ValueError("both arrays must have one dimension, and not be empty")
    if x.size < y.size:
        return correlate(y, x, mode)[::-1].copy()
    widths = {"valid": (0, 0), "same": (y.size // 2, (y.size - 1) // 2), "full": (y.size - 1,) * 2}
    if mode not in widths:
        raise ValueError(f"mode must be one of {', '.join(widths)}")
    windows, is_inside = (
        shapes.sliding_window_view(joining.pad(row, widths[mode]), y.size)
        for row in (x, np.ones_like(x, bool))
    )
    result, (before, after) = dot(windows, y), widths[mode]
    if mode != "valid" and y.dtype.kind not in "biu":
        # The padding must not meet a tap that is infinite or NaN.
        for end in (slice(before), slice(result.size - after, None)):
            result[end] = np.vecdot(windows[end], np.where(is_inside[end], y, 0))
    return result


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    longer, shorter = sorted(shapes.atleast_1d(a, v), key=lambda x: -x.size)
    return correlate(longer, shorter[::-1], mode)


def _spelled(sublist: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if label is Ellipsis else letters[label] for label in sublist)


def _labels(term: str, unnamed: int) -> tuple[int, ...]:
    """The dimensions under an ellipsis count back from -1, and so line up as they do in broadcasting."""
    before, ellipsis, after = term.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"invalid subscripts {term!r} for einsum: they must be letters")
    return (*map(ord, before), *range(-unnamed if ellipsis else 0, 0), *map(ord, after))


def _parse_einsum(operands: tuple[Any, ...]) -> tuple[list[Tracer], list[tuple[int, ...]], tuple[int, ...]]:
    """The arrays, their labels and the result's."""
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0].replace(" ", ""), list(map(as_array, operands[1:]))
    else:
        arrays = list(map(as_array, operands[:-1:2]))
        subscripts = ",".join(map(_spelled, operands[1::2]))
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    inputs, arrow, result = subscripts.partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise ValueError(
            f"the subscripts {subscripts!r} name {len(terms)} operands, but there are {len(arrays)}"
        )
    labels = [
        _labels(term, x.ndim - len(term.replace("...", ""))) for term, x in zip(terms, arrays, strict=True)
    ]
    if any(len(own) != x.ndim for own, x in zip(labels, arrays, strict=True)):
        listed = " ".join(guards.shown(x.sizes) for x in arrays)
        raise ValueError(f"the subscripts {subscripts!r} don't fit shapes {listed}")
    uses = collections.Counter(label for own in labels for label in own)
    unnamed = {label for label in uses if label < 0}
    implied = tuple(sorted(label for label in uses if label < 0 or uses[label] == 1))
    output = _labels(result, len(unnamed)) if arrow else implied
    if len(set(output)) != len(output) or not unnamed <= set(output) <= set(uses):
        raise ValueError(
            f"the output of {subscripts!r} repeats a subscript, has an unknown one, or lacks '...'"
        )
    return arrays, labels, output


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Tracer:
    """The order of contractions is always optimised."""
    arrays, labels, output = _parse_einsum(operands)
    common = promoted(*arrays, *[out] * (out is not None)) if dtype is None else supported(dtype)
    for x in arrays:
        require_cast(x.dtype, common, casting)
    node = contractions.einsum(
        [Factor(convert(x, common), own) for x, own in zip(arrays, labels, strict=True)], output
    )
    if (
        len(arrays) == 1
        and output
        and set(labels[0]) == set(output)
        and out is None
        and common == arrays[0].dtype
    ):
        return arrays[0].seen_through(views.relabelling(arrays[0].sizes, labels[0], output))
    return deliver(node, None if order in "KA" else named_order(order, node.ndim), out, casting)


def _inexact(x: Any) -> Any:
    array = as_array(x)
    return array if issubclass(array.dtype.type, np.inexact) else array.astype(F64)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, ord = _inexact(x), plain(ord, "the order of a norm")
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    if ord is None or ord == 2:
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if ord == math.inf:
        return abs(x).max(axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return abs(x).min(axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, x.dtype, keepdims=keepdims)
    return (abs(x) ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, ord = _inexact(x), plain(ord, "the order of a norm")
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(f"the matrix norm of order {ord!r} needs singular values, so {OUTSIDE}")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = abs(x).sum(axes[abs(ord) != 1], keepdims=True)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=math.copysign(math.inf, ord))


implements(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
