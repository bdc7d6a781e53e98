"""Sorting and searching, and shapes that depend on values."""

# ruff: noqa: E501

import functools

import numpy as np
import pytest
from frontend.oracle import assert_same, check, run_compiled, snippets

import tilewright as tw
from tilewright.ir import dtypes

SORTING = """
    np.sort(x), np.sort(x, 0), np.sort(fortran, 1), np.sort(m, None), np.sort(nothing), np.sort(nothing, 0), np.sort(gaps)
    i32.argsort(stable=True), np.argsort(x, 1), np.argsort(mask, None, "stable"), np.argsort(point), m.argsort(0, "heapsort")
    np.sort(m)[:, :2], np.argsort(-m)[:, 0], np.argsort(i32, kind="stable")[:, -2:], np.sort(gaps, 0)[::-1][:3]
    m.sort(); x[1:, ::2].sort(0); v[::-1].sort()
    np.partition(m, 2)[:, 2], np.partition(x, [0, -1], 1)[:, ::3], d.argpartition(rows[0], None)[2], np.partition(nothing, 9)
    m.partition(1); m[:, 2:] = 0
    np.take_along_axis(d, np.argsort(m), 1), v[v.argsort()[::-1]], m[np.argsort(m[:, 0])[:2]]
    np.median(x), np.median(x, (0, 2), keepdims=True), np.median(gaps, 0), np.median(i8, 0), np.median(half, 1), np.median(nothing, 0)
    np.searchsorted(np.sort(v), x), np.sort(i32, None).searchsorted(i32, "right"), np.searchsorted(v, 0.1, sorter=v.argsort())
    a = np.sort(np.tile(gaps.round(), 4), None); np.searchsorted(a, a[::-1]), np.searchsorted(a, a.reshape(8, 10), "right")
"""
VALUE_DEPENDENT = """
    np.nonzero(mask), (x > 1).nonzero(), np.where(i32), np.flatnonzero(gaps), np.nonzero(nothing), np.nonzero(v > 9)
    np.argwhere(mask), np.argwhere(v), np.argwhere(point), np.argwhere(x > 9)
    m[mask], x[:, mask], x[x[:, :, 0] > 0], x[1:, mask[:, 0], ::2], x[..., v > 0], m[m > 9], m[None, mask], m[point > 0]
    x[x[:, 0, 0] > -9, :, np.array([4, 0, 1])], sq[v > 0, v > 0], x[1, mask[:, 0], 2], sq[np.ix_(v > 0, v < 0)]
    m[mask].max(), m[mask][::2], m[mask].cumsum(), np.sort(m[mask])[:3], x[:, mask].sum(1), m[mask[:, 0]] @ w, m[mask].size
    m[mask] * d[mask], m[m > 0] + m[m > 0].cumsum(), x[:, mask] * x[:, :1, 0], np.concatenate([m[mask], m[~mask]])
    a = m[mask]; m[...] = 0; b = a[1:]; a += 1; b[0] = 7; a, b, a.sum()
    a = m[mask]; a *= 2; b = a.astype(int); a[0] = 1; a, b, a.clip(max=1), m[mask].astype(np.float16).mean()
    m[mask] = d[mask][::-1]; x[:, mask] = np.arange(mask.sum()); sq[v > 0] = sq[v > 0].cumsum(0); i32[mask] = i32.flat[: mask.sum()]
    np.add.at(m, mask, 1); at = np.nonzero(v > 0)[0]; sq[at] += sq[at, 0][:, None]; d[np.nonzero(mask)] = 0
    np.compress(v > 0, m, 1), m.compress(v[:3] > 0, axis=0), np.compress(v, x), np.extract(mask, d)
    np.unique(i32), np.unique(gaps), np.unique(gaps, equal_nan=False), np.unique(mask), np.unique(nothing), np.unique(rows, axis=0)
    np.unique(i32, True, True, True), np.unique(gaps.round(), return_counts=True), np.unique(i32[mask], return_inverse=True)
    np.repeat(v, rows + 1), np.repeat(m, abs(columns[:, 0]), 0), x.repeat(rows[:1], 1), np.repeat(v, rows * 0), np.repeat(v, v > 0)
    np.bincount(u8[0]), np.bincount(rows + 1, v), np.bincount(rows + 1, minlength=9), np.bincount(mask[0]), np.bincount(rows[:0])
    np.zeros(len(np.unique(np.array([[1, 2], [1, 2]]), axis=0))), np.nonzero(np.arange(3))[0].tolist()
"""


@pytest.mark.parametrize("snippet", snippets(SORTING) + snippets(VALUE_DEPENDENT))
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "symbolic"])
def test_equals_numpy(snippet, dynamic):
    check(snippet, functools.partial(tw.jit, dynamic=dynamic))


@pytest.mark.parametrize("shape", [(3, 90), (30, 9)], ids=["long", "short"])
@pytest.mark.parametrize("dtype", dtypes.SUPPORTED, ids=str)
def test_every_dtype_sorts_stably_with_its_extremes(dtype, shape):
    special = [-0.0, np.nan, -np.nan, 1e-7, -1.5] if dtypes.is_float(dtype) else []
    values = np.array([0, 1, *dtypes.limits(dtype), *special], dtype)
    a = np.random.default_rng(0).choice(values, shape)
    # ml_dtypes doesn't put bfloat16's NaN last.
    order = np.argsort(a.astype(dtypes.computed_as(dtype)), stable=True)
    (positions, ordered), _ = run_compiled("np.argsort(a), np.sort(a)", a=a)
    assert_same(positions, order)
    assert ordered.tobytes() == np.take_along_axis(a, order, 1).tobytes()


@pytest.mark.parametrize(
    ("snippet", "error"),
    [
        ("np.sort(point)", np.exceptions.AxisError),
        ("np.sort(v, kind='best')", ValueError),
        ("np.partition(v, 5)", ValueError),
        ("np.partition(v, rows[0] + 3)", ValueError),
        ("np.partition(v, 1.0)", TypeError),
        ("np.nonzero(point)", ValueError),
        ("np.bincount(rows)", ValueError),
        ("np.bincount(v)", TypeError),
        ("np.bincount(rows + 1, v[:2])", ValueError),
        ("np.repeat(v, rows)", ValueError),
        ("np.repeat(v, rows * 0 + 2**62)", ValueError),
        ("np.compress(v > -9, m, 0)", IndexError),
        ("m[m > 9].max()", ValueError),
        ("m[m > 9][0]", IndexError),
        ("m[m > -9] = v", ValueError),
        ("m[m > -9] + v[v > -9]", ValueError),
        ("v[:2][np.argsort(v)]", IndexError),
    ],
)
def test_raises_what_numpy_does(snippet, error):
    with pytest.raises(error):
        run_compiled(snippet)


def tensor_text(function):
    return tw.jit(function).compile(np.ones((6, 5), np.float32)).ir("tensor").lower()


def test_masked_updates_and_sums_pack_nothing():
    def update(x):
        x[x > 0] = 1
        x[x[:, 0] > 0] *= x[0]
        return np.exp(x[x < 0]).mean()

    assert "scan" not in tensor_text(update)
    assert "scan" in tensor_text(lambda x: x[x > 0])


def test_positions_that_are_known_to_fit_are_not_checked():
    assert "indexerror" not in tensor_text(lambda x: (x[np.nonzero(x)], x[np.argsort(x[:, 0])[:2]]))
    assert "indexerror" in tensor_text(lambda x: x.T[np.argsort(x[:, 0])])


def test_a_selection_may_first_be_needed_inside_a_loop():
    def program(x, steps):
        kept, total = x[x > 0], x[0] * 0
        for _ in range(steps[0]):
            kept *= 2
            total += kept.sum()
        return kept, total

    x, compiled = np.arange(-3.0, 4), tw.jit(program)
    for steps in np.array([[0], [3]]):
        assert_same(compiled(x, steps), program(x, steps))


def test_new_values_and_lengths_cost_no_compilation():
    def program(x):
        return x[x > 2], np.unique(x, return_counts=True), np.repeat(x, x), np.sort(x)[:3], np.median(x)

    rng, compiled = np.random.default_rng(0), tw.jit(program, dynamic=True)
    for length in (40, 7, 1001, 300):
        x = rng.integers(0, length // 3, length)
        assert_same(compiled(x), program(x))
    assert compiled.compilations == 1
