"""Small steps that layers and operators share, for plain and traced arrays alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.composites import constants, sizes
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.operands import order_of
from tilewright.frontend.operations.products import generalised_ufunc
from tilewright.frontend.stand_ins import substitute
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import computed_as
from tilewright.ir.tensor import Node


def constructor(function: Callable[..., Any]) -> Any:
    """A NumPy constructor that takes traced sizes too, and makes a traced array while tracing."""
    return substitute(function)


arange, zeros = constructor(np.arange), constructor(np.zeros)


def mapped(composite: Callable[[Node], Node], x: Any) -> Any:
    """Applies an element-wise composite that NumPy lacks."""
    if isinstance(x, Tracer):
        return perform(lambda: Tracer.result(composite(x.node), order_of([x], x.ndim)))
    return constants.value_of(composite(constants.constant(np.asarray(x))))


def widened(x: Any) -> Any:
    """16-bit floats as float32, so that a layer rounds only its result."""
    return x.astype(computed_as(x.dtype), copy=False)


def product(left: Any, right: Any) -> Any:
    """`left @ right`, not rounded to 16 bits. Factors of such a dtype keep it, for a matrix unit's sake."""
    if isinstance(left, Tracer) and isinstance(right, Tracer) and left.dtype == right.dtype:
        return widened(perform(generalised_ufunc, np.matmul, left, right, left.dtype))
    return widened(left) @ widened(right)


def truncated_quotient(left: Any, right: Any) -> Any:
    """Of integers, rounded towards zero."""
    return (left - np.fmod(left, right)) // right


def lesser(left: Any, right: Any) -> Any:
    """Of two sizes, without a guard on which it is."""
    return wrap(sizes.lesser(unwrap(left), unwrap(right)))


def greater(left: Any, right: Any) -> Any:
    return wrap(sizes.greater(unwrap(left), unwrap(right)))


def along(values: Any, axis: int, ndim: int) -> Any:
    """A vector, shaped to broadcast along one axis."""
    return values[(slice(None), *[None] * (ndim - 1 - normalize_axis_index(axis, ndim)))]


def per_channel(values: Any, image: Any) -> Any:
    """A vector with one value for each channel, shaped to broadcast against the image."""
    return along(values, 1, image.ndim)
