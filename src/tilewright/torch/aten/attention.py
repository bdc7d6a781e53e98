"""The fused forms that `scaled_dot_product_attention` turns into, on `[batch, heads, length, features]`."""

from typing import Any

import numpy as np

from tilewright import layers
from tilewright.layers.arrays import product, widened
from tilewright.layers.attention import attention_scale, attention_scores
from tilewright.torch.aten.table import cast, lowers


def _for_each_query_head(x: Any, query: Any) -> Any:
    return np.repeat(x, query.shape[1] // x.shape[1], 1) if x.shape[1] != query.shape[1] else x


def _scores(query: Any, key: Any, mask: Any, causal: bool, scale: Any) -> Any:
    return attention_scores(query, _for_each_query_head(key, query), mask, causal, scale)


def _log_of_total(scores: Any) -> Any:
    """It is 0 for a query that sees no key."""
    top = scores.max(-1)
    return np.where(top == -np.inf, 0, top + np.log(np.exp(scores - top[..., None]).sum(-1)))


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attend(
    query: Any,
    key: Any,
    value: Any,
    dropout: float = 0,
    causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    """PyTorch never chooses this one where there is dropout."""
    result = layers.attention(query, key, value, attn_mask, causal, scale)
    return result, lambda: _log_of_total(_scores(query, key, attn_mask, causal, scale))


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attend_backward(
    gradient: Any,
    query: Any,
    key: Any,
    value: Any,
    result: Any,
    log_of_total: Any,
    dropout: float,
    causal: bool,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    batch, groups, *_ = key.shape
    weights = np.exp(_scores(query, key, attn_mask, causal, scale) - log_of_total[..., None])
    of_weights = product(gradient, _for_each_query_head(value, query).mT)
    of_scores = weights * (of_weights - (widened(gradient) * widened(result)).sum(-1, keepdims=True))
    of_products = cast(of_scores * attention_scale(query, scale), query.dtype)

    def summed_in_groups(x: Any) -> Any:
        return x.reshape(batch, groups, x.shape[1] // groups, *x.shape[2:]).sum(2)

    return (
        product(of_products, _for_each_query_head(key, query)),
        summed_in_groups(product(of_products.mT, query)),
        summed_in_groups(product(cast(weights, query.dtype).mT, gradient)),
    )


def _is_inference(node: Any, dropout: float = 0, *rest: Any) -> bool:
    """A GPU's other results serve only its own backward kernels."""
    return dropout == 0 and all(user.args[1] == 0 for user in node.users)


@lowers(
    "_scaled_dot_product_flash_attention.default",
    when=lambda node, *args, **_: _is_inference(node, *args[3:]),
)
def attend_on_gpu(
    query: Any, key: Any, value: Any, dropout: float = 0, causal: bool = False, *_: Any, scale: Any = None
) -> Any:
    """This one aligns the last query with the last key."""
    return [layers.attention(query, key, value, None, causal, scale, key.shape[2] - query.shape[2])]


@lowers(
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
    when=lambda node, *args, **_: _is_inference(node, *args[5:]),
)
def attend_on_gpu_with_mask(
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    with_totals: bool,
    dropout: float = 0,
    causal: bool = False,
    *_: Any,
    scale: Any = None,
) -> Any:
    return attend(query, key, value, dropout, causal, mask, scale)
