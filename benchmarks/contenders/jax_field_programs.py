"""The field programs in JAX: first the plain translation, then what its own primitives allow."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import sparse

from benchmarks import field_programs
from benchmarks.contenders import portable

plain = portable.translated(field_programs, jnp)


def heat_step(u):
    return u.at[1:-1, 1:-1, 1:-1].set(portable.heated_interior(u))


def masked_heat_step(u):
    """One pass, with no copy before the update."""
    inside = jnp.pad(jnp.ones([length - 2 for length in u.shape], bool), 1)
    return jnp.where(inside, jnp.pad(portable.heated_interior(u), 1), u)


def gray_scott(u, v):
    def step(_, fields):
        return portable.react_inside(*(jnp.pad(each, 1, "wrap") for each in fields))

    return lax.fori_loop(0, portable.GRAY_SCOTT_STEPS, step, (u, v))


def padded_gray_scott(u, v):
    fields = [jnp.pad(each, portable.GRAY_SCOTT_STEPS, "wrap") for each in (u, v)]
    for _ in range(portable.GRAY_SCOTT_STEPS):
        fields = portable.react_inside(*fields)
    return fields


def gravity_by_axis(position, mass):
    return jnp.stack(portable.pulls(position.T, mass, lax.rsqrt), 1)


def column_summary(columns):
    return plain.column_summary(columns.T)


def column_summary_in_one_pass(columns):
    missing = jnp.isnan(columns)
    starts, steps = (0.0, jnp.inf, -jnp.inf, 0), (lax.add, lax.min, lax.max, lax.add)
    terms = (*(jnp.where(missing, start, columns) for start in starts[:3]), missing.astype(int))
    total, low, high, gaps = lax.reduce(
        terms, starts, lambda a, b: tuple(step(*pair) for step, *pair in zip(steps, a, b, strict=True)), [1]
    )
    return total / (columns.shape[1] - gaps), low, high, gaps


def drawdown(returns):
    wealth = returns.cumsum(0)
    return (lax.cummax(wealth) - wealth).max(0)


def scanned_drawdown(returns):
    def step(state, row):
        wealth, peak, worst = state
        wealth += row
        peak = jnp.maximum(peak, wealth)
        return (wealth, peak, jnp.maximum(worst, peak - wealth)), None

    zeros = jnp.zeros_like(returns[0])
    return lax.scan(step, (zeros, zeros - jnp.inf, zeros), returns)[0][2]


def kmeans_step(points, centres):
    nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
    counts = jnp.bincount(nearest, length=len(centres))
    return jax.ops.segment_sum(points, nearest, len(centres)) / jnp.maximum(counts, 1)[:, None]


def kmeans_by_products(points, centres):
    members = jax.nn.one_hot(((centres * centres).sum(1) - 2 * points @ centres.T).argmin(1), len(centres))
    return members.T @ points / jnp.maximum(members.sum(0), 1)[:, None]


def nearest_by_cosine(queries, corpus):
    scores = queries @ corpus.T / jnp.linalg.norm(corpus, axis=1)
    return lax.top_k(scores, 5)[0] / jnp.linalg.norm(queries, axis=1, keepdims=True)


def separable_sobel_edges(image):
    grey = sum(image[..., channel] * share for channel, share in enumerate(portable.LUMA))
    strength = jnp.sqrt(portable.squared_gradient(jnp.pad(grey, 1, "edge")))
    return jnp.minimum(strength, 255).astype(jnp.uint8)


def staged_unsharp_mask(image, taps):
    """The barriers keep XLA from computing each row's blur, and its padding, once for every tap."""
    blurred, reach = image, len(taps) // 2
    for axis in (2, 1):
        widths = [(reach, reach) if each == axis else (0, 0) for each in range(3)]
        p = lax.optimization_barrier(jnp.pad(blurred, widths, "reflect"))
        blurred = sum(
            tap * lax.slice_in_dim(p, k, k + image.shape[axis], 1, axis) for k, tap in enumerate(taps)
        )
    return image + 1.5 * (image - blurred)


def equalise(image):
    below = jnp.zeros(256, jnp.int32).at[image.ravel()].add(1, mode="promise_in_bounds").cumsum(dtype=int)
    return (below * 255 // image.size).astype(jnp.uint8).at[image].get(mode="promise_in_bounds")


def lstm(x, w_input, w_hidden, bias):
    def step(state, gates):
        h, c = state
        i, f, g, o = jnp.split(gates + h @ w_hidden.T, 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((x.shape[1], w_hidden.shape[1]), x.dtype)
    return lax.scan(step, (zeros, zeros), x @ w_input.T + bias)[1]


def viterbi_scores(emissions, transitions):
    def step(best, emission):
        return (best[:, None] + transitions).max(0) + emission, None

    return lax.scan(step, emissions[0], emissions[1:])[0]


def unrolled_embedding_bag(table, indices, strengths):
    """A sum of whole gathers fuses into one loop, where a reduction would store every row first."""
    terms = (table[rows] * strength[:, None] for rows, strength in zip(indices.T, strengths.T, strict=True))
    return functools.reduce(jnp.add, terms)


def sparse_matvec(values, columns, starts, x):
    count = len(starts) - 1
    rows = jnp.repeat(jnp.arange(count, dtype=jnp.int32), jnp.diff(starts), total_repeat_length=len(values))
    return jax.ops.segment_sum(values * x[columns], rows, count, indices_are_sorted=True)


def library_sparse_matvec(values, columns, starts, x):
    return sparse.BCSR((values, columns, starts), shape=(len(starts) - 1, len(x))) @ x


def logistic_loss_untransposed(x, labels, w):
    z = x @ w
    return (jax.nn.softplus(z) - labels * z).mean(), (jax.nn.sigmoid(z) - labels) @ x / len(x)


def requantise(total, scale, bias):
    return jnp.clip(jnp.rint(total * scale + bias), 0, 127).astype(jnp.int8)


def int8_linear(x, weight, scale, bias):
    return requantise(jnp.matmul(x, weight.T, preferred_element_type=jnp.int32), scale, bias)


def int8_linear_in_floats(x, weight, scale, bias):
    """Exact while the sums stay below 2**24, as those of the cases do."""
    return requantise(x.astype(jnp.float32) @ weight.astype(jnp.float32).T, scale, bias)


FORMULATIONS = {
    "heat_step": [heat_step, masked_heat_step],
    "gray_scott": [gray_scott, padded_gray_scott],
    "gravity": [plain.gravity, gravity_by_axis],
    "standardise_columns": [plain.standardise_columns],
    "column_summary": [column_summary, column_summary_in_one_pass],
    "drawdown": [drawdown, scanned_drawdown],
    "kmeans_step": [kmeans_step, kmeans_by_products],
    "nearest_by_cosine": [nearest_by_cosine],
    "sobel_edges": [plain.sobel_edges, separable_sobel_edges],
    "unsharp_mask": [plain.unsharp_mask, staged_unsharp_mask],
    "equalise": [equalise],
    "lstm": [lstm],
    "viterbi_scores": [viterbi_scores],
    "embedding_bag": [plain.embedding_bag, unrolled_embedding_bag],
    "sparse_matvec": [sparse_matvec, library_sparse_matvec],
    "logistic_loss": [plain.logistic_loss, logistic_loss_untransposed],
    "layer_norm_gradient": [plain.layer_norm_gradient],
    "int8_linear": [int8_linear, int8_linear_in_floats],
    "int4_matvec": [plain.int4_matvec, portable.int4_by_halves],
}
# Besides the programs with float64 arguments.
NEED_64_BITS = {equalise}
