"""Programs that were written after the compiler was tuned for the others, to see whether its speed holds."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.programs import F32, normal

RATE, VOLATILITY = 0.02, 0.3
DECIMATION = 4


def normal_cdf(d):
    """Abramowitz and Stegun's formula 26.2.17."""
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * series
    return np.where(d > 0, 1 - tail, tail)


def option_prices(spot, strike, years):
    """Black and Scholes's calls and puts, in float64."""
    spread = VOLATILITY * np.sqrt(years)
    d = (np.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    discounted = strike * np.exp(-RATE * years)
    call = spot * normal_cdf(d) - discounted * normal_cdf(d - spread)
    return call, call - spot + discounted


def decimate(samples, taps):
    """Filters channels of 16-bit sound, and keeps every fourth value."""
    windows = sliding_window_view(samples.astype(F32) / 32768, len(taps), axis=1)
    return windows[:, ::DECIMATION] @ taps


def shortest_paths(distance):
    """Floyd and Warshall's method, on int32 lengths."""
    for k in range(len(distance)):
        distance = np.minimum(distance, distance[:, k, None] + distance[k])
    return distance


def skin_vertices(vertices, bones, joints, shares):
    """Each vertex follows a blend of four bones' 3x4 matrices."""
    blended = (bones[joints] * shares[:, :, None, None]).sum(1)
    return np.einsum("vij,vj->vi", blended[:, :, :3], vertices) + blended[:, :, 3]


def responsibilities(points, means, variances, priors):
    """Each Gaussian's share of each point, and the mixture's mean log-likelihood."""
    squares = ((points[:, None, :] - means) ** 2 / variances).sum(-1)
    scores = np.log(priors) - 0.5 * (squares + np.log(2 * np.pi * variances).sum(-1))
    top = scores.max(1, keepdims=True)
    evidence = top + np.log(np.exp(scores - top).sum(1, keepdims=True))
    return np.exp(scores - evidence), evidence.mean()


def mixture(rng, n, k, d):
    points, means = normal(rng, (n, d), (k, d))
    return [points, means / 2, 1 + rng.random((k, d), F32), rng.dirichlet(np.ones(k)).astype(F32)]


def mesh(rng, n, bones):
    shares = rng.dirichlet(np.ones(4), n).astype(F32)
    return [*normal(rng, (n, 3), (bones, 3, 4)), rng.integers(0, bones, (n, 4), np.int32), shares]


CASES = {
    option_prices: (
        lambda r, n: [r.uniform(5, 30, n), r.uniform(5, 40, n), r.uniform(0.25, 10, n)],
        [(61,), (20_011,), (5_000_000,)],
    ),
    decimate: (
        lambda r, channels, n, taps: [r.integers(-32768, 32768, (channels, n), np.int16), *normal(r, taps)],
        [(1, 480, 15), (2, 48_000, 63), (8, 2_880_000, 127)],
    ),
    shortest_paths: (lambda r, n: [r.integers(1, 1000, (n, n), np.int32)], [(17,), (131,), (1000,)]),
    skin_vertices: (mesh, [(100, 8), (6890, 24), (2_000_000, 160)]),
    responsibilities: (mixture, [(150, 3, 4), (3001, 10, 13), (100_000, 64, 39)]),
}
