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
    "matmul": [matmul],
}
