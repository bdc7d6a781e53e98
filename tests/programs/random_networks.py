"""Builds random networks of convolutions, pools and linear layers, and compares them with NumPy.

`python -m tests.programs.random_networks FIRST STOP` checks many more seeds than the tests do.
Weights and inputs are small whole numbers, so that every sum is exact.
"""

import numpy as np

import tilewright as tw
from tests.machines import MACHINES
from tests.programs.seeds import check_from_command_line
from tilewright import layers

WIDTHS = [1, 3, 8, 10, 16, 24, 35, 50]


def random_layer(rng, x):
    """A function of an image and of the weights, and the shapes of those."""

    def pick(*options):
        return options[rng.integers(len(options))]

    rank, channels, width = x.ndim - 2, x.shape[1], pick(*WIDTHS)
    window = [min(size, pick(1, 2, 3, 3)) for size in x.shape[2:]]
    padding = pick(0, 0, 1, [(pick(0, 1), pick(0, 2)) for _ in window])
    groups, stride = pick(1, 1, 1, channels, np.gcd(channels, 2).item()), pick(1, 1, 2)
    each = pick(1, 1, 2) if groups == channels > 1 else width
    filters = (groups * each, channels // groups, *window)

    def linear(x, w):
        rows = np.moveaxis(x, 1, -1)
        return np.moveaxis((rows.reshape(-1, channels) @ w.T).reshape(*rows.shape[:-1], width), -1, 1)

    return pick(
        (lambda x, w, b: layers.convolution(x, w, b, stride, padding, 1, groups), [filters, filters[:1]]),
        (lambda x, w: layers.convolution(x, w, None, stride, 2, 2, groups), [filters]),
        (lambda x, w: x + layers.convolution(x, w, None, 1, 1), [(channels, channels, *[3] * rank)]),
        (lambda x, w: layers.transposed_convolution(x, w, None, stride), [(channels, width, *window)]),
        (lambda x: layers.max_pool(x, window, stride, 0, 1, ceil_mode=True), []),
        (linear, [(width, channels)]),
    )


def check(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["float32", "float32", "float32", "float64", "int32"])
    rank = rng.choice([1, 2, 2, 2, 3])
    shape = rng.integers(1, 4), rng.choice(WIDTHS), *rng.integers(1, [40, 14, 5][rank - 1], rank)
    x = expected = rng.integers(-2, 3, shape).astype(dtype)
    steps, weights = [], []
    for _ in range(rng.integers(1, 5)):
        layer, shapes = random_layer(rng, expected)
        own = [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]
        expected = np.clip(layer(expected, *own), -50, 50)
        steps.append(layer)
        weights.append([tw.constant(w) if rng.random() < 0.8 else w for w in own])

    def network(x):
        for layer, own in zip(steps, weights, strict=True):
            x = np.clip(layer(x, *own), -50, 50)
        return x

    options = {"target": MACHINES[seed % len(MACHINES)], "tile": [None, None, None, 3, 16][rng.integers(5)]}
    options["dynamic"] = seed % 4 == 0
    np.testing.assert_array_equal(tw.jit(network, **options)(x), expected, f"seed {seed} with {options}")


if __name__ == "__main__":
    check_from_command_line(check)
