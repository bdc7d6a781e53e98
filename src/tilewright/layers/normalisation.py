"""Normalisations. `weight` and `bias` may be None, and the result has the dtype of `x`."""

from typing import Any

import numpy as np

from tilewright.layers.arrays import per_channel, widened


def moments(x: Any, axes: Any, epsilon: Any) -> tuple[Any, Any]:
    """The mean and the reciprocal of the deviation over `axes`, which stay with a size of 1."""
    wide = widened(x)
    mean = wide.mean(axes, keepdims=True)
    return mean, 1 / np.sqrt(np.square(wide - mean).mean(axes, keepdims=True) + epsilon)


def _affine(normal: Any, weight: Any, bias: Any, like: Any) -> Any:
    scaled = normal if weight is None else normal * widened(weight)
    return (scaled if bias is None else scaled + widened(bias)).astype(like.dtype, copy=False)


def _by_channel(image: Any, *vectors: Any) -> list[Any]:
    return [None if vector is None else per_channel(widened(vector), image) for vector in vectors]


def layer_norm(x: Any, weight: Any = None, bias: Any = None, axes: Any = -1, epsilon: Any = 1e-5) -> Any:
    mean, scale = moments(x, axes, epsilon)
    return _affine((widened(x) - mean) * scale, weight, bias, x)


def rms_norm(x: Any, weight: Any = None, axes: Any = -1, epsilon: Any = 1e-5) -> Any:
    wide = widened(x)
    scale = 1 / np.sqrt(np.square(wide).mean(axes, keepdims=True) + epsilon)
    return _affine(wide * scale, weight, None, x)


def batch_norm(
    x: Any, mean: Any, variance: Any, weight: Any = None, bias: Any = None, epsilon: Any = 1e-5
) -> Any:
    """With given statistics, as in inference. All but `x` have one value for each channel."""
    mean, variance, weight, bias = _by_channel(x, mean, variance, weight, bias)
    scale = (1 if weight is None else weight) / np.sqrt(variance + epsilon)
    return _affine(widened(x) - mean, scale, bias, x)


def group_norm(x: Any, groups: int, weight: Any = None, bias: Any = None, epsilon: Any = 1e-5) -> Any:
    """`weight` and `bias` have one value for each channel. With a group for each, this is instance norm."""
    batch, channels, *space = x.shape
    grouped = widened(x).reshape(batch, groups, channels // groups, *space)
    normal = layer_norm(grouped, axes=tuple(range(2, grouped.ndim)), epsilon=epsilon)
    weight, bias = _by_channel(x, weight, bias)
    return _affine(normal.reshape(x.shape), weight, bias, x)
