"""Histograms.

`bins` is a count or the edges, and not the name of an estimator.
"""

import functools
from typing import Any

import numpy as np

from tilewright.composites import compaction, constants, searching, sizes, views
from tilewright.composites import elementwise as el
from tilewright.composites.checks import require
from tilewright.frontend.diagnostics import OUTSIDE
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.operands import as_array, as_operand, convert, dtype_from, promoted
from tilewright.frontend.operations.constructors import asarray, linspace
from tilewright.frontend.operations.folding import fold, unless_constant
from tilewright.frontend.operations.joining import diff
from tilewright.frontend.operations.sorting import searchsorted
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F64, I64, U8
from tilewright.ir.tensor import Node


def _require(valid: Any, message: str) -> None:
    require(valid.all().node, ValueError, message)


@unless_constant(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tracer:
    edges = as_array(bins)
    if edges.ndim != 1:
        raise ValueError("`bins` must have one dimension")
    earlier, later = edges[:-1], edges[1:]
    # The first step sets the direction, and one to or from NaN counts as a fall.
    is_step = earlier != later
    falls = (is_step & (is_step.cumsum() == 1) & ~(earlier < later)).any()
    _require(
        ~np.where(falls, earlier < later, earlier > later),
        "bins must be monotonically increasing or decreasing",
    )
    # Turned round, falling edges may start with NaN. NumPy's search then follows the next edge.
    rising = np.where(falls, edges[::-1], edges)
    if dtypes.is_float(edges.dtype):
        is_first = Tracer.result(el.iota(edges.sizes, lambda i: i)) == 0
        rising = np.where(is_first & np.isnan(rising), np.roll(rising, -1), rising)
    places = searchsorted(rising, x, "left" if right else "right")
    return Tracer.result(el.where(falls.node, el.subtract(edges.node.size, places.node), places.node))


def _extremes(x: Tracer) -> tuple[Any, Any]:
    least, greatest = dtypes.limits(x.dtype)
    is_empty = Tracer.result(sizes.compare("equal", x.node.size, 0))
    return np.where(is_empty, 0, x.min(initial=greatest)), np.where(is_empty, 1, x.max(initial=least))


def _edges(x: Tracer, bins: Any, range: Any, like_samples: bool) -> Any:
    if isinstance(bins, str):
        raise NotImplementedError(f"bins={bins!r} isn't supported. Give a count or the edges, or {OUTSIDE}")
    if np.ndim(bins) > 1:
        raise ValueError("`bins` must be 1d, when an array")
    if np.ndim(bins) == 1:
        edges = as_array(bins)
        _require(~(edges[:-1] > edges[1:]), "`bins` must increase monotonically, when an array")
        return edges
    count = sizes.at_least(1, unwrap(bins), ValueError, "`bins` must be positive, when an integer")
    ends = list(map(as_operand, _extremes(x) if range is None else range))
    first, last = (asarray(end, dtype_from(np.linspace, *ends)) for end in ends)
    _require(np.isfinite(first) & np.isfinite(last), "the range of a histogram is not finite")
    _require(first <= last, "max must be larger than min in range parameter.")
    margin = (first == last).astype(first.dtype) * 0.5
    edges = linspace(first - margin, last + margin, wrap(count + 1))
    if like_samples:
        edges = edges.astype(dtype if dtypes.is_float(dtype := promoted(*ends, x)) else F64)
        _require(edges[:-1] < edges[1:], "Too many bins for data range")
    # A target that lacks float64 can still take what was rounded from it while tracing.
    return fold(np.copy, edges) if constants.is_constant(edges.node) else edges


def _tally(samples: list[Tracer], edges: list[Tracer], weights: Any) -> Tracer:
    """Each axis has a further bin at either end, for the samples that lie outside."""

    def bin_of(x: Tracer, edges: Tracer) -> Node:
        row, values = (convert(part, promoted(x, edges)) for part in (edges, x.reshape(-1)))
        inner = searching.search(convert(edges[:-1], row.dtype), values, after_equals=True)
        # The last bin holds its right edge too.
        is_within = Tracer.fresh(values) <= Tracer.fresh(row)[-1:].max(initial=dtypes.limits(row.dtype)[0])
        return el.where(is_within.node, inner, row.size)

    shape = [part.sizes[0] + 1 for part in edges]
    places = map(el.multiply, map(bin_of, samples, edges), sym.dense_strides(shape))
    if weights is not None:
        sizes.same_shape([weights.shape, samples[0].sizes], "weights should have the same shape as a.")
        weights = views.reshape(weights, (samples[0].node.size,))
    counts = compaction.tally(functools.reduce(el.add, places), sym.product(shape), weights)
    inside: Tracer = Tracer.fresh(counts).reshape(shape)[(slice(1, -1),) * len(shape)]
    return inside


def _samples(a: Any) -> Tracer:
    x = as_array(a)
    return Tracer.fresh(convert(x, U8)) if x.dtype == BOOL else x


@unless_constant(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return _edges(_samples(a), bins, range, like_samples=True)


@unless_constant(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = _samples(a)
    edges = _edges(x, bins, range, like_samples=True)
    dtype = I64 if weights is None else as_array(weights).dtype
    if weights is not None:
        weights = convert(weights, F64 if dtypes.is_float(dtype) else I64)
    counts = _tally([x], [edges], weights).astype(dtype)
    return counts / diff(edges).astype(F64) / counts.sum() if density else counts, edges


@unless_constant(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    samples = [as_array(x), as_array(y)]
    sizes.same_shape(
        [*(part.sizes for part in samples), [samples[0].node.size]], "x and y must be rows of one length"
    )
    samples = [asarray(part, promoted(*samples)) for part in samples]
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else np.shape(bins)[:1] == (2,)
    given = zip(samples, bins if is_pair else [bins] * 2, [None] * 2 if range is None else range, strict=True)
    rows, columns = (_edges(*each, like_samples=False) for each in given)
    counts = _tally(samples, [rows, columns], None if weights is None else convert(weights, F64)).astype(F64)
    return counts / diff(rows)[:, None] / diff(columns) / counts.sum() if density else counts, rows, columns
