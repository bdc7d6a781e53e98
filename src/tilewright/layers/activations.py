"""Activations of floats. Each gives the dtype of its input."""

import math
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import special
from tilewright.layers.arrays import mapped, widened


def erf(x: Any) -> Any:
    return mapped(el.primitive("erf"), x)


def erfc(x: Any) -> Any:
    return mapped(el.primitive("erfc"), x)


def sigmoid(x: Any) -> Any:
    return mapped(special.expit, x)


def silu(x: Any) -> Any:
    wide = widened(x)
    return (wide / (1 + np.exp(-wide))).astype(x.dtype, copy=False)


def gelu(x: Any, approximate: bool = False) -> Any:
    """`approximate` puts a tanh in place of the error function."""
    wide = widened(x)
    if approximate:
        step = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * (wide * wide * wide)))
    else:
        step = erf(wide * math.sqrt(0.5))
    return (0.5 * wide * (1 + step)).astype(x.dtype, copy=False)


def _shifted(x: Any, axis: Any) -> Any:
    wide = widened(x)
    return wide - wide.max(axis, keepdims=True)


def softmax(x: Any, axis: Any = -1) -> Any:
    if x.size == 0:
        return x.copy()
    weights = np.exp(_shifted(x, axis))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype, copy=False)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    if x.size == 0:
        return x.copy()
    shifted = _shifted(x, axis)
    return (shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype, copy=False)
