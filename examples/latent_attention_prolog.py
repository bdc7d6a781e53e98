"""The prolog of multi-head latent attention (MLA), for a batch of new tokens.

It normalises and projects each token, turns the rotary parts, and writes the token's latent vector and rotary
key into paged caches. The caches are updated in place: only the tokens' own rows are touched.
"""

import numpy as np

import tilewright as tw


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def rotate(x, cos, sin):
    low, high = np.split(x, 2, axis=-1)
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def prolog(x, weights, angles, positions, slots, latent_cache, key_cache):
    """x: [tokens, hidden]; caches: [pages, page, width]. `slots` counts rows through all the pages."""
    heads, head_size, latent_size = weights["absorb"].shape
    cos, sin = np.cos(angles[positions]), np.sin(angles[positions])

    q = rms_norm(x @ weights["q_down"], weights["q_norm"]) @ weights["q_up"]
    q = q.reshape(len(x), heads, head_size + key_cache.shape[-1])
    q_latent = np.einsum("thd,hdl->thl", q[..., :head_size], weights["absorb"])
    q_rotary = rotate(q[..., head_size:], cos[:, None], sin[:, None])

    kv = x @ weights["kv_down"]
    page, row = np.divmod(slots, latent_cache.shape[1])
    latent_cache[page, row] = rms_norm(kv[:, :latent_size], weights["kv_norm"])
    key_cache[page, row] = rotate(kv[:, latent_size:], cos, sin)
    return q_latent, q_rotary


def make_inputs(
    rng, tokens=16, hidden=2048, rank=384, heads=16, head_size=128, latent=512, rotary=64, page=64
):
    def matrix(*shape):
        return rng.standard_normal(shape, np.float32) * shape[-2] ** -0.5

    weights = {
        "q_down": matrix(hidden, rank),
        "q_norm": rng.random(rank, np.float32),
        "q_up": matrix(rank, heads * (head_size + rotary)),
        "absorb": matrix(heads, head_size, latent),
        "kv_down": matrix(hidden, latent + rotary),
        "kv_norm": rng.random(latent, np.float32),
    }
    pages = 64
    angles = np.outer(np.arange(4096), 1e4 ** -np.linspace(0, 1, rotary // 2)).astype(np.float32)
    positions, slots = rng.integers(0, 4096, tokens), rng.choice(pages * page, tokens, replace=False)
    x = rng.standard_normal((tokens, hidden), np.float32)
    return x, weights, angles, positions, slots, matrix(pages, page, latent), matrix(pages, page, rotary)


if __name__ == "__main__":
    *inputs, latent_cache, key_cache = make_inputs(np.random.default_rng(0))
    expected_caches = latent_cache.copy(), key_cache.copy()
    expected = prolog(*inputs, *expected_caches)
    queries = tw.jit(prolog)(*inputs, latent_cache, key_cache)
    for ours, numpys in zip((*queries, latent_cache, key_cache), (*expected, *expected_caches), strict=True):
        np.testing.assert_allclose(ours, numpys, atol=1e-4)
    print(f"Queries of shapes {queries[0].shape} and {queries[1].shape}, and both caches, equal NumPy's.")
