"""A gated feed-forward layer with int8 weights and activations.

Each row of activations is quantised as it arrives, with a scale of its own. Products accumulate in int32.
"""

import numpy as np

import tilewright as tw


def quantise(x):
    scale = np.maximum(np.abs(x).max(-1, keepdims=True), 1e-12) / 127
    return np.rint(x / scale).astype(np.int8), scale


def linear(x, weight, weight_scale):
    quantised, scale = quantise(x)
    return np.matmul(quantised, weight.T, dtype=np.int32).astype(np.float32) * scale * weight_scale.T


def feed_forward(x, w_in, w_out):
    """x: [tokens, hidden]. Each weight is a pair from `quantise`."""
    gate, up = np.split(linear(x, *w_in), 2, axis=-1)
    return linear(gate / (1 + np.exp(-gate)) * up, *w_out)


def make_inputs(rng, tokens=32, hidden=896, inner=4864):
    def weight(rows, columns):
        return quantise(rng.standard_normal((rows, columns), np.float32) * columns**-0.5)

    return rng.standard_normal((tokens, hidden), np.float32), weight(2 * inner, hidden), weight(hidden, inner)


if __name__ == "__main__":
    inputs = make_inputs(np.random.default_rng(0))
    out = tw.jit(feed_forward)(*inputs)
    # A hidden value that is within an ulp of a tie may round to the neighbouring integer.
    np.testing.assert_allclose(out, feed_forward(*inputs), atol=1e-2)
    print(f"The output, of shape {out.shape}, equals NumPy's.")
