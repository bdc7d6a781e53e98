"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from tilewright.layers.arrays import arange, product, widened


def attention(
    query: Any, key: Any, value: Any, mask: Any = None, causal: bool = False, scale: Any = None, past: Any = 0
) -> Any:
    """`softmax(scale * query @ key.mT + mask) @ value`, on arrays of `[..., heads, length, features]`.

    Keys and values may have fewer heads, each of which serves a run of the query's. A boolean mask is true
    where a key is seen. With `causal`, query i sees the keys up to `past + i`. A query that sees no key
    gives zeros.
    """
    q, k, v = query, key, value
    grouped = min(q.ndim, k.ndim) > 2 and k.shape[-3] != 1 and q.shape[-3] not in (1, k.shape[-3])
    if grouped:
        heads = q.shape[-3]
        q, k, v = _in_groups(q, k.shape[-3]), k[..., None, :, :], v[..., None, :, :]
        if mask is not None and mask.ndim > 2:
            mask = _in_groups(mask, 1 if mask.shape[-3] == 1 else k.shape[-4])
    scores = attention_scores(q, k, mask, causal, scale, past)
    result = _weighted(scores, v).astype(query.dtype, copy=False)
    return result.reshape(*result.shape[:-4], heads, *result.shape[-2:]) if grouped else result


def attention_scores(query: Any, key: Any, mask: Any, causal: bool, scale: Any, past: Any = 0) -> Any:
    """What the softmax is taken of. It is -inf where a key isn't seen."""
    scores = product(query, key.mT) * attention_scale(query, scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == np.bool_ else scores + widened(mask)
    if causal:
        scores = np.where(arange(query.shape[-2])[:, None] + past >= arange(key.shape[-2]), scores, -np.inf)
    return scores


def attention_scale(query: Any, scale: Any) -> Any:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _in_groups(x: Any, groups: Any) -> Any:
    *batch, heads, rows, columns = x.shape
    return x.reshape(*batch, groups, heads // groups, rows, columns)


def _weighted(scores: Any, values: Any) -> Any:
    if scores.shape[-1] == 0:
        return product(scores, values)
    top = scores.max(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - top)
    sums = product(weights.astype(values.dtype, copy=False), values)
    return np.where(top == -np.inf, 0, sums / weights.sum(-1, keepdims=True))
