"""One decode step of top-k sparse attention.

A cheap indexer scores every cached token, and attention then reads only the best few. Sequences differ in
length. The sliced `argsort` compiles to a top-k: the other tokens are never put in order.
"""

import numpy as np

import tilewright as tw


def sparse_attention(q, keys, values, index_q, index_weights, index_keys, lengths, top):
    """q: [batch, heads, d]; keys and values, which the heads share: [batch, capacity, d]."""
    out = np.zeros_like(q)
    for b in range(len(q)):
        if lengths[b] > 0:
            relevance = index_weights[b] @ np.maximum(index_q[b] @ index_keys[b, : lengths[b]].T, 0)
            chosen = np.argsort(-relevance, kind="stable")[:top]
            scores = q[b] @ keys[b, chosen].T * q.shape[-1] ** -0.5
            e = np.exp(scores - scores.max(-1, keepdims=True))
            out[b] = e @ values[b, chosen] / e.sum(-1, keepdims=True)
    return out


def make_inputs(rng, batch=4, capacity=8192, top=256, heads=16, d=128, index_heads=4, index_d=64):
    def normal(*shape):
        return rng.standard_normal((batch, *shape), np.float32)

    attention = normal(heads, d), normal(capacity, d), normal(capacity, d)
    indexer = normal(index_heads, index_d), np.abs(normal(index_heads)), normal(capacity, index_d)
    return *attention, *indexer, rng.integers(0, capacity + 1, batch), top


if __name__ == "__main__":
    *_, lengths, top = inputs = make_inputs(np.random.default_rng(0))
    np.testing.assert_allclose(tw.jit(sparse_attention)(*inputs), sparse_attention(*inputs), atol=1e-4)
    print(f"Attention over the best {top} of {lengths.tolist()} tokens equals NumPy's.")
