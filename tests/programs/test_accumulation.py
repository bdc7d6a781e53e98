"""Loops that only accumulate, which become reductions, and their near misses, which must not."""

import numpy as np
import pytest

import tilewright as tw
from tests.programs.comparing import assert_equals_numpy


def filtered(x, w):
    out = np.ones((len(x) - len(w) + 1, 20), x.dtype)
    for i in range(len(w)):
        for j in range(w.shape[1]):
            out -= w[i, j] * x[i : i + len(out), j : j + 20]
    return out


def three_columns_at_a_time(x, w):
    out = x[0].copy()
    for i in range(len(w)):
        for j in range(3):
            out += w[i, j] * x[i + j]
    return out


def two_results(x, w):
    highest, total = x[0], x[1]
    for i in range(len(w)):
        highest, total = np.maximum(x[i] * w[i, 0], highest), total + i * x[i + 1]
    return highest, total


def in_place(x, w):
    for i in range(len(w)):
        x[3, :6] += w[i]


def from_its_own_rows(x, w):
    for i in range(len(w)):
        x[3] += x[i]


def from_the_other_result(x, w):
    speed, place = x[0], x[1]
    for i in range(len(w)):
        speed = speed + x[i]
        place = place + speed * w[i, 0]
    return speed, place


def with_two_operations(x, w):
    out = x[0]
    for i in range(len(w)):
        out = np.maximum(out + x[i], w[i, 1])
    return out


def subtracted_from_its_terms(x, w):
    out = x[0]
    for i in range(len(w)):
        out = x[i] - out
    return out


def triangular(x, w):
    out = x[0]
    for i in range(len(w)):
        for j in range(i):
            out = out + w[i, 0] * x[j]
    return out


REDUCED = [filtered, three_columns_at_a_time, two_results, in_place]
KEPT = [from_its_own_rows, from_the_other_result, with_two_operations, subtracted_from_its_terms, triangular]


def whole_numbers(dtype, rows=7):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in ((12, 25), (rows, 6))]


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("function", REDUCED + KEPT)
def test_accumulating_loops_equal_numpy(function, dtype):
    program = assert_equals_numpy(function, lambda: whole_numbers(dtype), 0)
    assert ("in range(0, 7)" in program.ir("tile")) == (function in KEPT)


def test_any_number_of_trips_may_be_accumulated():
    def first_rows(x, count):
        total = x[-1]
        for i in range(min(count, len(x))):
            total = total + x[i]
        return total

    fast, (x, _) = tw.jit(first_rows, dynamic=True), whole_numbers(np.float64)
    for count in 9, 5, 1, 0, -2, 40:
        np.testing.assert_array_equal(fast(x, count), first_rows(x, count))


@pytest.mark.parametrize("factor", [4, 0.25])
def test_a_product_stays_in_the_range_that_its_first_value_gives_it(factor):
    def scaled(first, factors):
        for i in range(len(factors)):
            first = first * factors[i]
        return first

    first = np.array([0, factor**-50, -(factor**-60), np.inf], np.float32)
    factors = np.full((90, 4), factor, np.float32)
    np.testing.assert_array_equal(tw.jit(scaled)(first, factors), scaled(first, factors))
