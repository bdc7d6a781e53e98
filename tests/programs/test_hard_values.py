"""Inputs on which tiling, reordering or streaming could change the answer."""

import numpy as np
import pytest

import tilewright as tw
from benchmarks.programs import causal_attention, softmax
from tests.machines import HOST, cramped
from tests.programs.comparing import assert_equals_numpy

F32 = np.float32


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=F32).reshape(shape)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, F32) for shape in shapes]


def with_value(x, where, value):
    x[where] = value
    return x


def log_sum_exp(x):
    top = x.max(-1, keepdims=True)
    return top + np.log(np.exp(x - top).sum(-1, keepdims=True))


def masked_attention(lowest, highest):
    def attention(q, k, v):
        offset = np.arange(len(k)) - np.arange(len(q))[:, None]
        return softmax(np.where((offset >= lowest) & (offset <= highest), q @ k.T, -np.inf)) @ v

    return attention


def added_mask(q, k, v):
    return softmax(q @ k.T / 3 + np.triu(np.full((len(q), len(k)), -np.inf, F32), 1)) @ v


def guarded_attention(q, k, v):
    visible = np.arange(len(q))[:, None] > np.arange(len(k)) + 3
    scores = np.where(visible, q @ k.T, -np.inf)
    weights = np.where(visible, np.exp(scores - scores.max(-1, keepdims=True)), 0)
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-9)


def remainders(count):
    state = np.arange(count)
    for _ in (1, 2, 3):
        state = state * 48271 % 2147483647
    return state


def shuffles(x):
    for rows in (2, 3, 5, 7, 6) * 8:
        x = x.reshape(rows, -1).T.reshape(-1)
    return x


def round_trip(x):
    y = x.copy()
    y += 2048
    y -= 2048
    return y


def convolution(x, filters):
    windows = np.lib.stride_tricks.sliding_window_view(x, filters.shape[2:], (2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, filters)


QKV = [(150, 20), (170, 20), (170, 9)]
CASES = {
    "NaN in extremes": (
        lambda x: (x.max(-1), x.min(0), x.argmax(-1)),
        lambda: [with_value(ramp(70, 70), ([0, 3, 69], [69, 0, 33]), [np.nan, -np.nan, -np.inf])],
    ),
    "infinity in a long sum": (lambda x: x.sum(-1), lambda: [with_value(ramp(2, 9000), (0, 5), np.inf)]),
    "rows of only -inf": (
        log_sum_exp,
        lambda: [with_value(normal((9, 3000))[0], np.s_[::2, :2900], -np.inf) - F32([[np.inf]] + [[0]] * 8)],
    ),
    "denormal divisor": (lambda x: x / x.max(-1, keepdims=True), lambda: [(ramp(2, 64) + 1) * F32(1e-42)]),
    "quotient that is rounded": (
        lambda x: np.floor(x / x[:, :1]),
        lambda: [ramp(99, 1) * ramp(1, 64) + ramp(99, 1) + 0],
    ),
    "quotient of one": (
        lambda x: (np.sqrt(1 - x / x.max(1, keepdims=True)) / 10, (1 - x / 12_799) ** 2.2),
        lambda: [ramp(200, 64)],
    ),
    "chained remainders": (lambda x: x + remainders(len(x)), lambda: [np.zeros(200_000, np.int64)]),
    "divisor that is zero past the edge": (
        lambda x: x + 1000 // (13 - np.arange(13)),
        lambda: [np.arange(13)],
    ),
    "many shuffles": (shuffles, lambda: [ramp(210)]),
    "guarded rows that a mask leaves empty": (guarded_attention, lambda: normal(*QKV)),
    "16-bit update rounds": (round_trip, lambda: [np.full(9, 1.117, np.float16)]),
    "convolution": (convolution, lambda: normal((2, 19, 12, 13), (21, 19, 3, 3))),
    "sliding window": (masked_attention(-30, 5), lambda: normal(*QKV)),
    "rows that a mask leaves empty": (masked_attention(-500, -70), lambda: normal(*QKV)),
    "mask that is added": (added_mask, lambda: normal(*QKV)),
    "triangular product": (lambda q, k, v: np.tril(q @ k.T) @ v, lambda: normal(*QKV)),
}


@pytest.mark.parametrize("machine", [HOST, cramped(HOST)], ids=lambda machine: machine.name)
@pytest.mark.parametrize("case", CASES)
def test_it_equals_numpy(case, machine):
    assert_equals_numpy(*CASES[case], target=machine)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3_000_001,), (3, 1_000_003), (40, 3, 20_001)])
def test_long_sums_are_as_exact_as_numpys(shape, dtype):
    x = np.full(shape, 0.1, dtype)
    axes = (0, 2) if len(shape) == 3 else -1
    exact = x.astype(np.longdouble).sum(axes)
    error = np.abs(tw.jit(lambda x: x.sum(axes))(x) - exact) / exact
    assert np.max(error) < 4 * np.finfo(dtype).eps


def test_the_future_is_skipped_even_if_it_holds_nan():
    q, k, v = normal(*[(1, 512, 16)] * 3)
    expected = causal_attention(q, k, v)[:, :256]
    k[:, 256:] = v[:, 384:] = np.nan
    np.testing.assert_allclose(tw.jit(causal_attention)(q, k, v)[:, :256], expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int16, np.uint16])
@pytest.mark.parametrize("length", [127, 128, 255, 256, 257, 258, 32768, 65535, 65536, 65538])
def test_sums_of_small_integers_hold_their_extremes(dtype, length):
    ends = (False, True) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.repeat(np.array(ends, dtype)[:, None], length, 1)
    assert_equals_numpy(lambda x: (x.sum(1), x.mean(1), x.sum(1, np.uint32)), lambda: [x], 0)


@pytest.mark.parametrize("rows", [4, 5, 7])
@pytest.mark.parametrize("dynamic", [None, True])
def test_rows_that_are_scanned_side_by_side_keep_their_order_of_sums(rows, dynamic):
    def scans(x, y):
        y[...] = y.cumsum(1)
        return x.cumsum(-1), np.maximum.accumulate(x[0] * 2, 1)

    def arguments():
        rng = np.random.default_rng(0)
        return [rng.random((3, rows, 70), F32), rng.random((rows, 70), F32)]

    assert_equals_numpy(scans, arguments, 0, dynamic=dynamic)
