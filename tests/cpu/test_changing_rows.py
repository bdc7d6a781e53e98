"""A symbolic program serves few rows and many, short and long, whichever it saw first."""

import numpy as np
import pytest
from machines import AVX2, HOST, cramped

import tilewright as tw

WIDE = np.int32
PRODUCTS = {
    "plain": (lambda x, w: x @ w + 1, np.float32),
    "transposed": (lambda x, w: x @ w.T, np.float64),
    "weights first": (lambda x, w: w @ x.T, np.float32),
    "two axes of rows": (lambda x, w: np.stack([x, -x]) @ w.T, np.float32),
    "two layers": (lambda x, w: np.maximum(x @ w.T, 0) @ w, np.float64),
    "8 bits": (lambda x, w: x.astype(WIDE) @ w.astype(WIDE).T, np.int8),
}


@pytest.mark.parametrize("first", [3, 60])
@pytest.mark.parametrize("name", PRODUCTS)
def test_one_program_has_a_form_for_few_rows_and_one_for_many(name, first):
    function, dtype = PRODUCTS[name]
    rng, fast = np.random.default_rng(0), tw.jit(function, target=cramped(HOST))
    weights = rng.integers(-9, 10, (230, 230)).astype(dtype)
    fast.expect_changes({"x.shape[-2] of 2": 0})
    for rows in (first, 0, 1, 6, 7, 12, 13, 121, 250):
        x = rng.integers(-9, 10, (rows, 230)).astype(dtype)
        np.testing.assert_array_equal(fast(x, weights), function(x, weights), strict=True)
    assert fast.compilations == 1
    assert "\n        if " in fast.compile(x, weights).ir("block")


def test_8_bit_products_take_pairs_whatever_the_number_of_terms():
    rng, function = np.random.default_rng(0), PRODUCTS["8 bits"][0]
    fast = tw.jit(function, dynamic=True)
    for rows, terms in (60, 900), (60, 0), (50, 1), (3, 7), (20, 2048), (49, 4099):
        x, weights = (rng.integers(-128, 128, (count, terms), np.int8) for count in (rows, 170))
        np.testing.assert_array_equal(fast(x, weights), function(x, weights), strict=True)
    assert fast.compilations == 1
    assert "int16" in fast.compile(x, weights).ir("block")


def test_rows_that_were_short_at_first_get_vectors_along_them_once_they_are_long():
    def function(x):
        return (x - x.max(1, keepdims=True)).argmin(1)

    rng, fast = np.random.default_rng(0), tw.jit(function, dynamic=True, target=AVX2)
    for shape in (7000, 9), (50, 1), (30, 32), (30, 33), (3, 5000):
        x = rng.standard_normal(shape, np.float32)
        np.testing.assert_array_equal(fast(x), function(x), strict=True)
    short, long = fast.compile(x).ir("block").split("\n        if ")[1:]
    assert "turned" in short
    assert "turned" not in long


@pytest.mark.parametrize(("width", "streams"), [(56, False), (64, True), (5001, True)])
def test_a_row_that_ends_within_a_cache_line_skips_the_caches_only_if_it_is_long(width, streams):
    x = np.ones((300, width), np.float32)
    program = tw.jit(lambda x, scale: x * scale[:, None], target=cramped(HOST), tile=(4, 8192))
    assert ("nontemporal" in program.compile(x, x[:, 0]).source()) == streams
