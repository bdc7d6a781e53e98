"""Slopes and interpolation.

`np.interp` takes no `period`.
"""

from typing import Any

import numpy as np

from tilewright.composites import arithmetic, indexing, searching, sizes, views
from tilewright.composites import elementwise as el
from tilewright.frontend.operands import as_array, as_axes, as_operand, convert
from tilewright.frontend.operations.folding import unless_constant
from tilewright.frontend.operations.joining import concatenate, diff
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir.dtypes import F64
from tilewright.ir.tensor import Node


@unless_constant(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tracer:
    row = as_array(ary).reshape(-1)
    parts = [part for part in (to_begin, row[1:] - row[:-1], to_end) if part is not None]
    return concatenate(parts, None, dtype=row.dtype)


@unless_constant(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_array(f)
    # NumPy widens bfloat16 here as it does integers.
    axes, values = as_axes(axis, x.ndim), x if x.dtype.kind in "bf" else x.astype(F64)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("np.gradient takes one spacing, or one for each axis")
    if edge_order not in (1, 2):
        raise ValueError("edge_order must be 1 or 2")
    results = []
    for along, spacing in zip(axes, spacings, strict=True):
        message = "a gradient needs at least edge_order + 1 elements along its axis"
        sizes.ensure(x.sizes[along] - edge_order - 1, ValueError, message)
        parts = _slopes(values.swapaxes(along, -1), as_operand(spacing), edge_order)
        joined = concatenate([part.swapaxes(along, -1) for part in parts], along, dtype=values.dtype)
        results.append(Tracer.fresh(joined.node, x.layout.copy_order()))
    return results[0] if len(results) == 1 else tuple(results)


def _slopes(rows: Any, spacing: Any, edge_order: int) -> list[Any]:
    """At the start of each row, within it, and at its end."""
    rises = rows[..., 1:] - rows[..., :-1]
    if np.ndim(spacing) == 0:
        slopes, inner = rises / spacing, (rows[..., 2:] - rows[..., :-2]) / (2.0 * spacing)
    else:
        sizes.same_shape(
            [spacing.sizes, rows.sizes[-1:]], "coordinates must be as many as their axis is long"
        )
        runs = diff(spacing if dtypes.is_float(spacing.dtype) else spacing.astype(F64))
        slopes = rises / runs
        inner = (slopes[..., :-1] * runs[1:] + slopes[..., 1:] * runs[:-1]) / (runs[:-1] + runs[1:])
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        # A parabola's slope between two points is the mean of its slopes at them.
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return [first, inner, last]


@unless_constant(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tracer:
    points, knots, heights = (convert(part, F64) for part in (x, xp, fp))
    if knots.ndim != 1 or heights.ndim != 1:
        raise ValueError("xp and fp must have one dimension")
    count = sizes.same_size(knots.size, heights.size, "fp and xp are not of the same length.")
    last = sizes.at_least(1, count, ValueError, "array of sample points is empty") - 1
    passed = searching.search(views.trimmed(knots, (last + 1,)), points, after_equals=True)

    def knot(place: Node) -> list[Any]:
        position = el.maximum(el.minimum(place, last), 0)
        return [Tracer.fresh(indexing.take(row, position, 0)) for row in (knots, heights)]

    at: Any = Tracer.fresh(points)
    (x0, y0), (x1, y1) = knot(el.subtract(passed, 1)), knot(passed)
    slope = (y1 - y0) / (x1 - x0)
    # Where an infinity makes NaN of the line from one knot, the line from the other may still have a value.
    result = slope * (at - x0) + y0
    result = np.where(np.isnan(result), slope * (at - x1) + y1, result)
    result = np.where((at == x0) | (np.isnan(result) & (y0 == y1)), y0, result)
    result = np.where(
        at < x0, y0 if left is None else left, np.where(at > x1, y1 if right is None else right, result)
    )
    # With a single knot, NumPy gives its height even for NaN.
    is_unknown = el.both(arithmetic.isnan(points), sizes.compare("less", 0, last))
    return Tracer.result(el.where(is_unknown, points, result.node))
