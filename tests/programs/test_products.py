"""Matrix products that are rearranged: around divisions, and out of loops."""

import numpy as np
import pytest

from tests.programs.comparing import assert_equals_numpy


def normal(*shapes):
    return lambda: [np.random.default_rng(n).standard_normal(s, np.float32) for n, s in enumerate(shapes)]


def test_both_factors_are_divided_after_the_product_unless_a_divisor_varies_along_the_sum():
    def cosines(a, b):
        a_lengths, b_lengths = (np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
        return (a / a_lengths) @ (b / b_lengths).T, a @ (b / np.abs(b).sum(0)).T

    program = assert_equals_numpy(cosines, normal((5, 20), (33, 20)))
    assert program.ir("tensor").count("float32[33, 20] = divide(") == 1


@pytest.mark.parametrize(
    ("rows", "terms", "offset", "is_narrow"), [(5, 70, 128, True), (50, 34, 128, True), (5, 70, 40000, False)]
)
def test_bytes_less_a_zero_point_are_multiplied_in_pairs_if_they_fit(rows, terms, offset, is_narrow):
    def layer(x, w):
        return (x.astype(np.int32) - offset) @ w.astype(np.int32).T

    def arguments():
        rng = np.random.default_rng(0)
        return [rng.integers(0, 256, (rows, terms), np.uint8), rng.integers(-128, 128, (53, terms), np.int8)]

    assert ("int16[" in assert_equals_numpy(layer, arguments).ir("block")) == is_narrow
