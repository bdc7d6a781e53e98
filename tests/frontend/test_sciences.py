"""Histograms, quantiles, slopes, interpolation and bits, against NumPy."""

# ruff: noqa: E501

import numpy as np
import pytest
from frontend.oracle import assert_same, check, interpreted, run_compiled, snippets
from frontend.symbolic_oracle import check_resized

import tilewright as tw

SNIPPETS = """
    np.gradient(x), np.gradient(u8, 2, axis=0), np.gradient(half, number, 3), np.gradient(fortran, axis=(2, 1), edge_order=2), np.gradient(point)
    np.gradient(d, np.sort(d[0]), axis=1), np.gradient(m, 0.5, np.arange(len(v)) ** 2, edge_order=2), np.gradient(gaps, axis=-1)
    np.ediff1d(u8), np.ediff1d(m, 1, [2, 3]), np.ediff1d(nothing, to_begin=v), np.vander(v), np.vander(rows, 3, True), np.vander(gaps[:, 0], 1), np.vander(v, 0)
    np.interp(gaps, np.sort(v), v), np.interp(i32, [-2, 0, 0, 3], [1, 5, 2, 4], -1, number), np.interp(number, np.sort(v), rows)
    np.interp(gaps, [0], [2], 1, 3), np.interp(i32 / 2, [-2, 0, 1, 3, np.inf], [1, np.inf, np.inf, 4, 5]), np.interp(i32 / 0, [0, 1], [2, 3])
    np.histogram(x), np.histogram(i8, 4), np.histogram(gaps, 3, (-1, number)), np.histogram(nothing, 2), np.histogram(point), np.histogram(mask, 2)
    np.histogram(i32, [-5, 0, 0, 3, 9]), np.histogram(gaps, np.sort(v), weights=d), np.histogram(m, 3, weights=i8), np.histogram(m, v[:1]), np.histogram(m, v[:0])
    np.histogram(m, 5, density=True), np.histogram(half, 3, weights=abs(m), density=True), np.histogram_bin_edges(d, len(v)), np.histogram(m[m > 0], 2)
    np.histogram2d(v, rows), np.histogram2d(v, v, (2, [-1, 0, 2]), [(-1, 1), None], True, v * v), np.histogram2d(rows, rows, [-1, 0, 2])
    np.digitize(gaps, np.sort(v)), np.digitize(i32, [4, 4, 0, -3]), np.digitize(i32, [-1, 2, 2], True), np.digitize(scalar, v[:0]), np.digitize(gaps, [np.nan, 1, 0], True)
    np.quantile(x, 0.3), np.quantile(gaps, [0, 0.5, 1], 1), np.percentile(i8, number, 0, keepdims=True), np.percentile(fortran, [[10], [95]], (0, 2), keepdims=True)
    [np.percentile(i32, [0, 12.5, 37.5, 60, 100], 1, method=name) for name in ("lower", "higher", "nearest", "midpoint")]
    [np.quantile(m, [0, 0.4, 1], 0, method=name) for name in ("hazen", "weibull", "median_unbiased", "normal_unbiased", "interpolated_inverted_cdf")]
    np.quantile(u8, 1), np.quantile(half, 0.7, 1), np.quantile(mask, 0.5, method="lower"), np.quantile(d[d > 0], abs(np.sin(v))), np.quantile(d, 0.2, 0, v)
    np.nanmedian(gaps), np.nanmedian(gaps, 0), np.nanmedian(gaps * np.nan, 1, keepdims=True), np.nanmedian(i8, 1), np.nanmedian(nothing, 0), np.nanmedian(m[m > 9])
    np.packbits(mask), np.packbits(i32, 0), np.packbits(x > 0, -1, "little"), np.packbits(nothing > 0, 0), np.packbits(point > 0)
    np.unpackbits(u8), np.unpackbits(u8, 0, bitorder="little"), np.unpackbits(u8, 1, 11), np.unpackbits(u8, count=-3), np.unpackbits(u8[0], count=70)
    np.choose(mask, [v, 2]), np.choose(i32, [m, d, 1], mode="wrap"), i32.choose(x, mode="clip"), np.choose(u8 % 2, v), np.choose(rows[0], [1, 2, i8]), np.choose(rows[0], v)
    np.ravel_multi_index((u8 % 4, rows + 1), (4, 6)), np.ravel_multi_index(i32[:2], m.shape, ("wrap", "clip"), "F"), np.ravel_multi_index((rows[0], 1), (3, 2))
    np.histogram(np.arange(9.0), "auto"), np.interp(np.arange(3), [0, 1], [2, 3], period=2), np.quantile(np.arange(5), 0.3, method="inverted_cdf")
"""


@pytest.mark.parametrize("snippet", snippets(SNIPPETS), ids=lambda line: line[:50])
def test_equals_numpy(snippet):
    check(snippet, interpreted)
    check_resized(snippet, [{4: 6, 5: 8}])


@pytest.mark.parametrize(
    ("snippet", "error"),
    [
        ("np.gradient(m[:1])", ValueError),
        ("np.gradient(m, v, v)", ValueError),
        ("np.gradient(x, 1, 2)", TypeError),
        ("np.ediff1d(i32, 0.5)", TypeError),
        ("np.interp(m, v[:0], v[:0])", ValueError),
        ("np.interp(m, v, v[1:])", ValueError),
        ("np.interp(m, v, v, period=2)", tw.CompileError),
        ("np.histogram(gaps)", ValueError),
        ("np.histogram(m, 0)", ValueError),
        ("np.histogram(m, 2.5)", TypeError),
        ("np.histogram(m, v)", ValueError),
        ("np.histogram(m, 3, (1, number))", ValueError),
        ("np.histogram(m, 99, (1, 1.000001))", ValueError),
        ("np.histogram(m, weights=v)", ValueError),
        ("np.histogram(m, 'auto')", tw.CompileError),
        ("np.histogram2d(v, v[1:])", ValueError),
        ("np.digitize(m, rows)", ValueError),
        ("np.quantile(m, number * 2)", ValueError),
        ("np.percentile(m, gaps[0] * 0)", ValueError),
        ("np.quantile(nothing, 0.5)", IndexError),
        ("np.quantile(m, 0.5, method='best')", ValueError),
        ("np.quantile(m, 0.5, method='inverted_cdf')", tw.CompileError),
        ("np.packbits(m)", TypeError),
        ("np.unpackbits(i8)", TypeError),
        ("np.unpackbits(u8, 1, -41)", ValueError),
        ("np.choose(rows, [1, 2, 3])", ValueError),
        ("np.ravel_multi_index((rows, rows), (3, 3))", ValueError),
        ("np.ravel_multi_index((rows, rows), (2**40, 2**40), 'clip')", ValueError),
    ],
)
def test_raises_what_numpy_does_or_refuses(snippet, error):
    with pytest.raises(error):
        run_compiled(snippet, interpreted)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_histogram_counts_as_numpy_does_at_its_edges(dtype):
    rng, compiled = np.random.default_rng(0), tw.jit(lambda a: np.histogram(a, 37))
    for _ in range(20):
        edges = np.linspace(*np.sort(rng.normal(size=2) * 3 + [-9, 9]).astype(dtype), 38)
        a = np.concatenate([edges, *(np.nextafter(edges, edges[end]) for end in (0, -1))])
        for got, wanted in zip(compiled(a), np.histogram(a, 37), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def test_one_program_searches_rows_of_any_length():
    def program(table, values):
        return np.searchsorted(table.ravel(), values), np.searchsorted(table[table > 0], values, "right")

    rng, compiled = np.random.default_rng(0), tw.jit(program, dynamic=True)
    for length in (40, 2, 3, 42, 43, 700):
        row, values = (rng.choice([np.nan, -0.0, np.inf, *range(-50, 50)], n) for n in (6 * length, 99))
        table = np.sort(row).reshape(length, 2, 3)
        assert_same(compiled(table, values), program(table, values))
    assert compiled.compilations == 1


@pytest.mark.parametrize("shape", [(2500,), (3, 50, 3)], ids=str)
def test_costly_positions_are_scattered_to_in_order(shape):
    def program(a):
        last = np.zeros(40, a.dtype)
        last[np.clip(np.sqrt(a * a * 100).astype(int), 0, 39)] = a
        return last

    a = np.random.default_rng(0).standard_normal(shape)
    assert_same(tw.jit(program)(a), program(a))


@pytest.mark.parametrize("right", [False, True])
def test_digitize_follows_numpy_when_the_last_edge_is_nan(right):
    def program(x, edges):
        return np.digitize(x, edges, right)

    x, compiled = np.array([2, 0, np.nan, 1, 1.5, 9, -np.inf]), tw.jit(program, dynamic=True)
    for finite in ([], [1], [1, 2], [2, 1], [3, 2, 1], np.linspace(4, 0, 41)):
        edges = np.append(finite, np.nan)
        assert_same(compiled(x, edges), program(x, edges))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy has dropped them")
def test_cross_products_of_vectors_in_a_plane():
    def program(a, b):
        return np.cross(a, a[::-1]), np.cross(a[0], a[1]), np.cross(a, b), np.cross(b.T, a, 0, 1, 0)

    a, b = np.array([[1, 2], [3, 5], [7, -4.0]]), np.array([[np.inf, 1, 2], [3, 4, 6], [0, 9, 8]])
    with pytest.warns(DeprecationWarning):
        ours, theirs = tw.jit(program)(a, b), program(a, b)
    assert_same(ours, theirs)


def test_take_looks_at_no_index_when_an_earlier_axis_is_empty():
    compiled, first = tw.jit(lambda x, i: np.take(x, i, 1)), np.array([0])
    assert compiled(np.ones((0, 0, 2)), first).shape == (0, 1, 2)
    with pytest.raises(IndexError):
        compiled(np.ones((2, 0, 0)), first)
