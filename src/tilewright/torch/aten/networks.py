"""Matrix products and normalisations."""

from typing import Any

import numpy as np

from tilewright import layers
from tilewright.layers.arrays import product, widened
from tilewright.torch.aten.pointwise import scaled
from tilewright.torch.aten.table import axes_of, cast, lowers
from tilewright.torch.examples import dtype_of, value_of

lowers("mm.default bmm.default mv dot")(product)
lowers("_int_mm")(layers.integer_matmul)


@lowers("addmm.default baddbmm.default")
def add_product(bias: Any, left: Any, right: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    sums = scaled(product(left, right), alpha)
    return sums if beta == 0 else sums + scaled(widened(bias), beta)


@lowers("_softmax", with_node=True)
def softmax(node: Any, x: Any, dim: int, half_to_float: bool) -> Any:
    return layers.softmax(cast(x, dtype_of(node)), axes_of(x, dim))


@lowers("_log_softmax", with_node=True)
def log_softmax(node: Any, x: Any, dim: int, half_to_float: bool) -> Any:
    return layers.log_softmax(cast(x, dtype_of(node)), axes_of(x, dim))


@lowers("native_layer_norm")
def layer_norm(x: Any, shape: Any, weight: Any, bias: Any, epsilon: Any) -> Any:
    axes = tuple(range(-len(shape), 0))
    return (
        layers.layer_norm(x, weight, bias, axes, epsilon),
        lambda: layers.moments(x, axes, epsilon)[0],
        lambda: layers.moments(x, axes, epsilon)[1],
    )


@lowers("_native_batch_norm_legit_no_training", with_node=True)
def batch_norm(
    node: Any, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: Any, epsilon: Any
) -> Any:
    """Only some devices give the statistics back."""
    kept = slice(None if value_of(node)[1].numel() else 0)
    normal = layers.batch_norm(x, mean, variance, weight, bias, epsilon)
    return normal, lambda: mean[kept], lambda: 1 / np.sqrt(widened(variance)[kept] + epsilon)
