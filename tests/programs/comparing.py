"""Compares a compiled program with the same function on NumPy."""

import warnings

import numpy as np

import tilewright as tw


def outputs(result, arguments):
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    return [np.asarray(value) for value in (*results, *arguments)]


def assert_close(actual, expected, tolerance=1e-4):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), tolerance, tolerance)


def assert_equals_numpy(function, make_arguments, tolerance=1e-4, **options):
    """Results, and the arguments afterwards. Gives the compiled program."""
    ours, theirs = make_arguments(), make_arguments()
    with warnings.catch_warnings(action="ignore"):
        expected = outputs(function(*theirs), theirs)
    fast = tw.jit(function, **options)
    assert_close(outputs(fast(*ours), ours), expected, tolerance)
    return fast.compile(*ours)
