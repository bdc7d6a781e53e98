"""What `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in inference."""

from typing import Any

import numpy as np

from tilewright import layers
from tilewright.layers.arrays import product, widened
from tilewright.layers.attention import attention_scores
from tilewright.torch.aten.networks import add_product
from tilewright.torch.aten.table import cast, lowers

# The kind of mask that is `[batch, keys]`. The others broadcast against the scores as they are.
_OF_PADDING = 1


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    return cast(add_product(bias, x, weight.T), x.dtype)


@lowers("_native_multi_head_attention.default")
def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: Any,
    heads: Any,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_kind: int | None = None,
) -> Any:
    """A mask hides a key wherever it isn't zero. A query that sees none gives NaN."""
    q, k, v = (
        _linear(x, weight, bias).reshape(*x.shape[:2], heads, width // heads).swapaxes(1, 2)
        for x, weight, bias in zip(
            (query, key, value), np.split(in_weight, 3), np.split(in_bias, 3), strict=True
        )
    )
    scores = attention_scores(q, k, None, False, None)
    if mask is not None:
        scores = np.where(mask[:, None, None] if mask_kind == _OF_PADDING else mask, -np.inf, scores)
    weights = layers.softmax(scores)
    attended = cast(product(cast(weights, v.dtype), v), v.dtype).swapaxes(1, 2).reshape(query.shape)
    return _linear(attended, out_weight, out_bias), lambda: weights.mean(1) if average_weights else weights


@lowers("_transformer_encoder_layer_fwd.default")
def encoder_layer(x: Any, *settings: Any) -> Any:
    """The operator's twenty arguments come in groups."""
    projections, (uses_gelu, norm_first, epsilon) = settings[:6], settings[6:9]
    norms, inner, outer = (settings[9:11], settings[11:13]), settings[13:15], settings[15:17]
    mask, mask_kind = (*settings[17:], None, None)[:2]

    def attend(x: Any) -> Any:
        return multi_head_attention(x, x, x, *projections, mask=mask, mask_kind=mask_kind)[0]  # type: ignore[misc]

    def feed_forward(x: Any) -> Any:
        hidden = _linear(x, *inner)
        return _linear(layers.gelu(hidden) if uses_gelu else np.maximum(hidden, 0), *outer)

    for sublayer, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        given = layers.layer_norm(x, weight, bias, -1, epsilon) if norm_first else x
        x = cast(widened(x) + widened(sublayer(given)), x.dtype)
        x = x if norm_first else layers.layer_norm(x, weight, bias, -1, epsilon)
    return x
