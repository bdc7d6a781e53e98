"""Loops whose trip k reads row k of their state, which make several trips at once."""

import numpy as np
import pytest

import tilewright.onnx
from benchmarks.contenders import onnx_further_programs
from benchmarks.contenders.onnx_runtime import typed_model
from benchmarks.further_programs import shortest_paths
from tests.fuzz.fences import memory_laid_out
from tests.programs.comparing import assert_equals_numpy


def with_routes(distance):
    before = np.arange(len(distance))[:, None] + np.zeros_like(distance)
    for k in range(len(distance)):
        through = distance[:, k, None] + distance[k]
        before = np.where(through < distance, before[k], before)
        distance = np.minimum(distance, through)
    return distance, before


def stirred(a):
    """Unlike shortest paths, it changes if any trip is repeated, left out or given another trip's row."""
    for k in range(len(a) - 4):
        a = (a + a[:, k, None] * (a[k] + k) + a.sum(1, keepdims=True)) % 1009
    return a


def with_the_row_before(a):
    before = np.empty_like(a[0])
    for k in range(len(a)):
        a = (a * 3 + np.where(k > 0, before, 1)) % 1009
        before = a[k] + 1
    return a


def with_the_next_row(a):
    for k in range(len(a) - 1):
        a = (a + a[k] * a[k + 1]) % 1009
    return a


def with_the_column_before(a):
    before = np.empty_like(a[:, :1])
    for k in range(len(a)):
        a = (a + a[k] + np.where(k > 0, before, 1)) % 1009
        before = a[:, :1] * 2
    return a


def lengths(n):
    return [np.random.default_rng(0).integers(1, 1000, (n, n))]


@pytest.mark.parametrize(
    ("function", "is_blocked"),
    [
        (shortest_paths, True),
        (with_routes, True),
        (stirred, True),
        (with_the_row_before, False),
        (with_the_column_before, False),
        (with_the_next_row, False),
    ],
)
def test_eliminations_equal_numpy(function, is_blocked):
    program = assert_equals_numpy(function, lambda: lengths(101))
    assert ("for trip in" in program.ir("tile")) == is_blocked


def test_blocks_of_trips_fit_any_size():
    program = assert_equals_numpy(stirred, lambda: lengths(101), dynamic=True)
    assert "for trip in" in program.ir("tile")
    for n in 5, 6, 7, 10, 11, 12, 130:
        np.testing.assert_array_equal(program(*lengths(n)), stirred(*lengths(n)))


def test_trips_may_read_rows_beyond_those_that_are_written():
    def upper_rows(a):
        for k in range(len(a)):
            a[:70] = (a[:70] + a[:70].sum(1, keepdims=True) + a[:70, k, None] * a[k]) % 1009

    with memory_laid_out("apart at the start"):
        program = assert_equals_numpy(upper_rows, lambda: lengths(131))
    assert "for trip in" in program.ir("tile")


def test_a_model_that_gathers_by_its_counter_takes_blocks_of_trips():
    model, inputs = typed_model(onnx_further_programs.shortest_paths(101), lengths(101))
    prepared = tilewright.onnx.prepare(model)
    np.testing.assert_array_equal(prepared.run(inputs)[0], shortest_paths(*inputs))
    assert "for trip in" in prepared.compile(inputs).ir("tile")
