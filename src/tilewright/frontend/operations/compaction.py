"""Shapes that depend on values.

Such a length is an integer of the running program, so new values never cost a compilation. `np.where` with
one argument, `np.repeat` with computed counts and indexing with a computed mask give such shapes too.
"""

from typing import Any

import numpy as np

from tilewright.composites import assembly, compaction, sizes, views
from tilewright.frontend.diagnostics import OUTSIDE
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.integers import unwrap
from tilewright.frontend.operands import as_array, convert, flattened_if, require_cast
from tilewright.frontend.operations.folding import unless_constant
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import BOOL, F64, I64


@method("nonzero")
@unless_constant(np.nonzero)
def nonzero(a: Any) -> tuple[Tracer, ...]:
    mask = convert(a, BOOL)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()")
    return tuple(map(Tracer.fresh, compaction.nonzero(mask)))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(as_array(a).reshape(-1))[0]


@unless_constant(np.argwhere)
def argwhere(a: Any) -> Any:
    x = as_array(a)
    if not x.ndim:
        return argwhere(x[None])[:, :0]
    return Tracer.fresh(assembly.stack([positions.node for positions in nonzero(x)], 1), (1, 0))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    x, axis = flattened_if(axis, a)
    return x.take(flatnonzero(condition), axis)


@method("compress")
def compress_method(a: Tracer, condition: Any, axis: Any = None) -> Any:
    return compress(condition, a, axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return as_array(arr).take(flatnonzero(condition))


@unless_constant(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x = as_array(ar)
    if axis is not None and x.ndim != 1:
        raise NotImplementedError(f"np.unique can't compare whole slices. Make each one number, or {OUTSIDE}")
    found = compaction.distinct(flattened_if(axis, x)[0].node, equal_nan)
    extras = [found.first_positions] if return_index else []
    extras += [views.reshape(found.inverse, x.sizes)] if return_inverse else []
    extras += [found.counts] if return_counts else []
    return tuple(map(Tracer.fresh, (found.values, *extras))) if extras else Tracer.fresh(found.values)


@unless_constant(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tracer:
    bins, least_length = as_array(x), unwrap(minlength)
    if bins.dtype.kind not in "biu":
        require_cast(bins.dtype, I64, "safe")
    if bins.ndim != 1:
        raise ValueError("the values to count must have one dimension")
    sizes.ensure(least_length, ValueError, "'minlength' must not be negative")
    if weights is not None:
        weights = convert(weights, F64)
        sizes.same_shape([weights.shape, bins.sizes], "The weights and list don't have the same length.")
    return Tracer.fresh(compaction.bincount(bins.node, least_length, weights))
