"""Programs from other fields than transformers, as their users would write them."""

import numpy as np

from benchmarks.programs import F32, normal, weights

# Scientific computing.


def heat_step(u):
    """A seven-point stencil in float64."""
    inner = u[1:-1, 1:-1, 1:-1]
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    around = around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    new = u.copy()
    new[1:-1, 1:-1, 1:-1] = inner + 0.1 * (around - 6 * inner)
    return new


def gray_scott(u, v):
    """Eight steps of reaction and diffusion on a torus."""

    def laplacian(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    for _ in range(8):
        reaction = u * v * v
        du = 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        dv = 0.08 * laplacian(v) + reaction - 0.1 * v
        u, v = u + du, v + dv
    return u, v


def gravity(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    squared = (offset * offset).sum(-1) + 0.01
    return (offset * (mass / (squared * np.sqrt(squared)))[:, :, None]).sum(1)


# Statistics down columns.


def standardise_columns(x):
    return (x - x.mean(0)) / x.std(0)


def column_summary(x):
    """A float64 table in Fortran order, with values missing."""
    return np.nanmean(x, 0), np.nanmin(x, 0), np.nanmax(x, 0), np.isnan(x).sum(0)


def drawdown(returns):
    """The worst fall from a running peak, for each column."""
    wealth = np.cumsum(returns, 0)
    return (np.maximum.accumulate(wealth, 0) - wealth).max(0)


# Distances and clustering.


def kmeans_step(points, centres):
    nearest = ((points[:, None, :] - centres) ** 2).sum(-1).argmin(1)
    totals = np.zeros_like(centres)
    np.add.at(totals, nearest, points)
    counts = np.bincount(nearest, minlength=len(centres))
    return totals / np.maximum(counts, 1)[:, None].astype(points.dtype)


def nearest_by_cosine(queries, corpus):
    """The five best scores of each query."""
    queries = queries / np.linalg.norm(queries, axis=1, keepdims=True)
    corpus = corpus / np.linalg.norm(corpus, axis=1, keepdims=True)
    return -np.sort(-(queries @ corpus.T), axis=1)[:, :5]


# Images.


def sobel_edges(image):
    """From interleaved 8-bit colour to 8-bit edge strength."""
    grey = image.astype(F32) @ np.array([0.299, 0.587, 0.114], F32)
    p = np.pad(grey, 1, mode="edge")
    across = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    down = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.clip(np.sqrt(across * across + down * down), 0, 255).astype(np.uint8)


def unsharp_mask(image, taps):
    """A separable blur of each plane, taken away from the plane."""
    _, height, width = image.shape
    reach = len(taps) // 2
    p = np.pad(image, ((0, 0), (reach, reach), (reach, reach)), mode="reflect")
    rows = sum(taps[k] * p[:, :, k : k + width] for k in range(len(taps)))
    blurred = sum(taps[k] * rows[:, k : k + height] for k in range(len(taps)))
    return image + 1.5 * (image - blurred)


def equalise(image):
    """Histogram equalisation of 8-bit pixels."""
    below = np.cumsum(np.bincount(image.ravel(), minlength=256))
    return (below * 255 // image.size).astype(np.uint8)[image]


# Recurrences.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(x, w_input, w_hidden, bias):
    steps, batch, _ = x.shape
    h = np.zeros((batch, w_hidden.shape[1]), x.dtype)
    c = np.zeros_like(h)
    out = np.empty((steps, *h.shape), x.dtype)
    for t in range(steps):
        i, f, g, o = np.split(x[t] @ w_input.T + h @ w_hidden.T + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        out[t] = h
    return out


def viterbi_scores(emissions, transitions):
    """The log-probability of the best path that ends in each state."""
    best = emissions[0]
    for t in range(1, len(emissions)):
        best = (best[:, None] + transitions).max(0) + emissions[t]
    return best


# Sparse lookups.


def embedding_bag(table, indices, strengths):
    return (table[indices] * strengths[:, :, None]).sum(1)


def sparse_matvec(values, columns, starts, x):
    """A float64 matrix in compressed rows."""
    y = np.empty(len(starts) - 1, x.dtype)
    for row in range(len(y)):
        span = slice(starts[row], starts[row + 1])
        y[row] = (values[span] * x[columns[span]]).sum()
    return y


# Losses and their gradients.


def logistic_loss(x, labels, w):
    z = x @ w
    loss = (np.logaddexp(0, z) - labels * z).mean()
    return loss, x.T @ (sigmoid(z) - labels) / len(x)


def layer_norm_gradient(upstream, x, weight):
    centred = x - x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    normed, g = centred * scale, upstream * weight
    dx = scale * (g - g.mean(-1, keepdims=True) - normed * (g * normed).mean(-1, keepdims=True))
    return dx, (upstream * normed).sum(0), upstream.sum(0)


# Quantised inference.


def int8_linear(x, weight, scale, bias):
    total = x.astype(np.int32) @ weight.astype(np.int32).T
    return np.clip(np.rint(total.astype(F32) * scale + bias), 0, 127).astype(np.int8)


def int4_matvec(x, packed, scales):
    """Two weights to a byte, and one scale to a group of 64."""
    nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape, 64)
    weight = (nibbles.astype(F32) - 8) * scales[:, :, None]
    return weight.reshape(len(packed), -1) @ x


def table_with_gaps(rng, rows, columns):
    x = rng.standard_normal((rows, columns)) + 3
    x[rng.random(x.shape) < 0.05] = np.nan
    return [np.asfortranarray(x)]


def clusters(rng, n, k, d):
    """Far enough apart that rounding never changes a point's nearest centre."""
    (centres,) = normal(rng, (k, d))
    return [centres[rng.integers(0, k, n)] + F32(0.01) * rng.standard_normal((n, d), F32), centres]


def compressed_rows(rng, n, mean_length):
    starts = np.concatenate([[0], np.cumsum(rng.poisson(mean_length, n))]).astype(np.int32)
    columns = rng.integers(0, n, starts[-1], np.int32)
    return [rng.standard_normal(starts[-1]), columns, starts, rng.standard_normal(n)]


def int8_layer(rng, m, k, n):
    x, weight = (rng.integers(-127, 128, shape, np.int8) for shape in ((m, k), (n, k)))
    return [x, weight, (1 + rng.random(n, F32)) * F32(k**-0.5 / 200), *normal(rng, n)]


CASES = {
    heat_step: (lambda r, *shape: [r.random(shape)], [(11, 11, 11), (37, 53, 61), (200, 256, 256)]),
    gray_scott: (
        lambda r, *shape: [r.random(shape, F32), r.random(shape, F32) / 4],
        [(16, 16), (127, 251), (2048, 2048)],
    ),
    gravity: (lambda r, n: [*normal(r, (n, 3)), r.random(n, F32)], [(13,), (509,), (4096,)]),
    standardise_columns: (lambda r, *shape: normal(r, shape), [(150, 4), (5003, 37), (100_000, 160)]),
    column_summary: (table_with_gaps, [(97, 7), (10_000, 13), (2_000_003, 5)]),
    drawdown: (lambda r, *shape: [r.standard_normal(shape)], [(250, 3), (2520, 61), (5000, 2000)]),
    kmeans_step: (clusters, [(150, 3, 4), (10_007, 16, 3), (50_000, 32, 32)]),
    nearest_by_cosine: (
        lambda r, q, n, d: normal(r, (q, d), (n, d)),
        [(1, 101, 32), (16, 2003, 128), (128, 50_000, 384)],
    ),
    sobel_edges: (
        lambda r, *shape: [r.integers(0, 256, (*shape, 3), np.uint8)],
        [(28, 28), (241, 317), (2160, 3840)],
    ),
    unsharp_mask: (
        lambda r, *shape: [r.random(shape, F32), np.array([1, 6, 15, 20, 15, 6, 1], F32) / 64],
        [(1, 32, 32), (3, 224, 224), (3, 1999, 3001)],
    ),
    equalise: (
        lambda r, *shape: [r.binomial(255, 0.4, shape).astype(np.uint8)],
        [(32, 32), (480, 641), (4000, 6000)],
    ),
    lstm: (
        lambda r, t, b, d, h: [*normal(r, (t, b, d)), *weights(r, (4 * h, d), (4 * h, h), 4 * h)],
        [(12, 1, 8, 16), (50, 4, 40, 128), (64, 64, 256, 512)],
    ),
    viterbi_scores: (lambda r, t, s: normal(r, (t, s), (s, s)), [(20, 5), (500, 47), (300, 512)]),
    embedding_bag: (
        lambda r, rows, d, bags, n: [
            *normal(r, (rows, d)),
            r.integers(0, rows, (bags, n)),
            r.random((bags, n), F32),
        ],
        [(1000, 16, 4, 7), (20_000, 64, 256, 20), (500_000, 128, 4096, 50)],
    ),
    sparse_matvec: (compressed_rows, [(101, 5), (10_000, 9), (300_000, 27)]),
    logistic_loss: (
        lambda r, n, d: [*normal(r, (n, d)), r.integers(0, 2, n).astype(F32), *weights(r, d)],
        [(100, 5), (4999, 54), (200_000, 123)],
    ),
    layer_norm_gradient: (
        lambda r, m, n: normal(r, (m, n), (m, n), n),
        [(7, 96), (197, 768), (8192, 2048)],
    ),
    int8_linear: (int8_layer, [(1, 64, 67), (32, 384, 1536), (512, 2048, 2048)]),
    int4_matvec: (
        lambda r, n, k: [
            *normal(r, k),
            r.integers(0, 256, (n, k // 2), np.uint8),
            r.random((n, k // 64), F32),
        ],
        [(31, 128), (1536, 576), (11_008, 4096)],
    ),
}
