"""Gated linear attention over ragged sequences, a chunk at a time.

Token by token it is `state = exp(log_decay) * state + outer(k, v)`, then `out = q @ state`. Within a chunk
that becomes matrix products, and only the state passes from one chunk to the next.
"""

import numpy as np

import tilewright as tw

CHUNK = 64


def linear_attention(q, k, v, log_decay, offsets, states):
    """q, k, v: [tokens, heads, d]. Sequence s is `offsets[s]:offsets[s + 1]`, and updates `states[s]`."""
    out = np.zeros_like(v)
    for s in range(len(states)):
        for h in range(q.shape[1]):
            state = states[s, h].copy()
            for start in range(offsets[s], offsets[s + 1], CHUNK):
                chunk = slice(start, min(start + CHUNK, offsets[s + 1]))
                queries, keys, values = q[chunk, h], k[chunk, h], v[chunk, h]
                so_far, overall = np.cumsum(log_decay[chunk, h])[:, None], log_decay[chunk, h].sum()
                within = np.tril(queries @ keys.T * np.exp(np.minimum(so_far - so_far.T, 0)))
                out[chunk, h] = within @ values + queries * np.exp(so_far) @ state
                state = state * np.exp(overall) + (keys * np.exp(overall - so_far)).T @ values
            states[s, h] = state
    return out


def make_inputs(rng, sequences=6, tokens=4000, heads=4, d=64):
    q, k, v = rng.standard_normal((3, tokens, heads, d), np.float32) * d**-0.25
    log_decay = -0.1 * rng.random((tokens, heads), np.float32)
    offsets = np.sort([0, *rng.integers(0, tokens + 1, sequences - 1), tokens])
    return q, k, v, log_decay, offsets, rng.standard_normal((sequences, heads, d, d), np.float32)


if __name__ == "__main__":
    *inputs, offsets, states = make_inputs(np.random.default_rng(0))
    expected_states = states.copy()
    expected = linear_attention(*inputs, offsets, expected_states)
    np.testing.assert_allclose(tw.jit(linear_attention)(*inputs, offsets, states), expected, atol=1e-4)
    np.testing.assert_allclose(states, expected_states, atol=1e-4)
    print(f"The outputs and final states of sequences of {np.diff(offsets).tolist()} tokens equal NumPy's.")
