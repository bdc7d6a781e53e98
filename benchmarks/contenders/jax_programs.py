"""The programs in JAX. Those that update arguments return the new values instead."""

import jax
import jax.numpy as jnp


def add_rms_norm(x, residual, weight):
    h = x + residual
    return h, h * jax.lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6) * weight


def layer_norm(x, weight, bias):
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


def softmax(x):
    return jax.nn.softmax(x)


def swiglu(x):
    gate, up = jnp.split(x, 2, axis=-1)
    return jax.nn.silu(gate) * up


def quantise_rows(x):
    scale = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), 1e-12) / 127
    return jnp.rint(x / scale).astype(jnp.int8), scale


def rope(x, cos, sin):
    low, high = jnp.split(x, 2, axis=-1)
    return x * cos[:, None] + jnp.concatenate([-high, low], axis=-1) * sin[:, None]


def cross_entropy(logits, labels):
    return (jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[:, None], -1)[:, 0]).mean()


def adam_step(param, grad, m, v):
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad * grad
    return param - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v


def batch_to_space(x):
    _, h, w, c = x.shape
    y = x.reshape(2, 2, -1, h, w, c).transpose(2, 3, 0, 4, 1, 5).reshape(-1, 2 * h, 2 * w, c)
    return y[:, 1:, :-1]


def linear_gelu(x, weight, bias):
    return jax.nn.gelu(x @ weight.T + bias)


def gated_mlp(x, w_gate, w_up, w_down):
    return (jax.nn.silu(x @ w_gate.T) * (x @ w_up.T)) @ w_down.T


def causal_attention(q, k, v):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)) @ v


def library_attention(q, k, v):
    # Heads go in as the batch, which spares a transpose.
    return jax.nn.dot_product_attention(q[:, :, None], k[:, :, None], v[:, :, None], is_causal=True)[:, :, 0]


def paged_attention(q, k_pages, v_pages, page_table, lengths):
    heads = jnp.arange(q.shape[1])[:, None]
    k, v = (
        pages[page_table[:, None], heads].reshape(*q.shape[:2], -1, q.shape[3])
        for pages in (k_pages, v_pages)
    )
    held = jnp.arange(k.shape[2]) < lengths[:, None, None, None]
    return jax.nn.softmax(jnp.where(held, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)) @ v


def looped_paged_attention(q, k_pages, v_pages, page_table, lengths):
    page = k_pages.shape[2]

    def attend(sequence):
        q, pages, length = sequence

        def add_page(p, state):
            top, total, acc = state
            scores = q @ k_pages[pages[p]].mT * q.shape[-1] ** -0.5
            scores = jnp.where(p * page + jnp.arange(page) < length, scores, -jnp.inf)
            new_top = jnp.maximum(top, scores.max(-1, keepdims=True))
            e, fade = jnp.exp(scores - new_top), jnp.exp(top - new_top)
            return new_top, total * fade + e.sum(-1, keepdims=True), acc * fade + e @ v_pages[pages[p]]

        zeros = jnp.zeros_like(q[..., :1])
        start = zeros - jnp.inf, zeros, jnp.zeros_like(q)
        _, total, acc = jax.lax.fori_loop(0, -(-length // page), add_page, start)
        return acc / total

    return jax.lax.map(attend, (q, page_table, lengths))


def route(x, router):
    return jax.lax.top_k(jax.nn.softmax(x @ router.T), 2)


def dense_experts(x, router, w_up, w_down):
    gates, chosen = route(x, router)
    weights = (jax.nn.one_hot(chosen, len(router)) * gates[..., None]).sum(1)
    hidden = jax.nn.silu(jnp.einsum("md,efd->mef", x, w_up)) * weights[..., None]
    return jnp.einsum("mef,edf->emd", hidden, w_down).sum(0)


def grouped_experts(x, router, w_up, w_down):
    """Each expert's tokens in blocks of one size. On a CPU, `ragged_dot` would do the dense form's work."""
    gates, chosen = route(x, router)
    order = jnp.argsort(chosen.ravel())
    counts = jnp.bincount(chosen.ravel(), length=len(router))
    ends = counts.cumsum()
    # A little over the average, so that most experts need one block.
    size = 5 * chosen.size // (4 * len(router)) + 1
    blocks = -(-counts // size)
    block_ends = blocks.cumsum()

    def add_block(block, out):
        expert = (block_ends <= block).sum()
        skipped = (block - block_ends[expert] + blocks[expert]) * size
        places = ends[expert] - counts[expert] + skipped + jnp.arange(size)
        slots = order[places]
        weights = jnp.where(places < ends[expert], gates.ravel()[slots], 0)
        hidden = jax.nn.silu(x[slots // 2] @ w_up[expert].T)
        return out.at[slots // 2].add(hidden @ w_down[expert].T * weights[:, None])

    return jax.lax.fori_loop(0, block_ends[-1], add_block, jnp.zeros_like(x))


def matmul(a, b):
    return a @ b


FORMULATIONS = {
    "add_rms_norm": [add_rms_norm],
    "layer_norm": [layer_norm],
    "softmax": [softmax],
    "swiglu": [swiglu],
    "quantise_rows": [quantise_rows],
    "rope": [rope],
    "cross_entropy": [cross_entropy],
    "adam_step": [adam_step],
    "batch_to_space": [batch_to_space],
    "linear_gelu": [linear_gelu],
    "gated_mlp": [gated_mlp],
    "causal_attention": [causal_attention, library_attention],
    "flash_attention": [causal_attention, library_attention],
    "paged_attention": [paged_attention, looped_paged_attention],
    "mixture_of_experts": [dense_experts, grouped_experts],
    "matmul": [matmul],
}
