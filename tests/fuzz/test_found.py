"""Faults that the fuzzer has found, each at its smallest."""

import numpy as np
import pytest

import tilewright as tw
from tests.fuzz.drawing import Draw
from tests.fuzz.fences import memory_laid_out
from tests.machines import HOST, cramped
from tests.npu.chips import REAL
from tests.programs.comparing import assert_equals_numpy
from tilewright import layers


def arrays(*recipes):
    return lambda: [Draw().array(key, *recipe) for key, recipe in enumerate(recipes)]


def test_a_strided_load_leaves_alone_what_the_other_vector_core_writes():
    def program(x, a, b, c):
        x = layers.convolution(x, a, None, 2, 1, 1, 8)
        return layers.transposed_convolution(x + layers.convolution(x, b, None, 1, 1), c).min()

    images = ([2, 8, 14], "float32", "small", "transposed")
    weights = (([8, *shape], "float32") for shape in ((1, 1), (8, 3), (8, 2)))
    assert_equals_numpy(program, arrays(images, *weights), target=REAL[1])


def test_a_product_of_broadcast_matrices_keeps_its_rows_and_columns():
    assert_equals_numpy(lambda x: x.T @ x, lambda: [np.broadcast_to(np.float32(3), (40, 8))], target=REAL[0])


def test_a_reduction_that_reads_no_memory_can_be_planned():
    assert_equals_numpy(lambda x: x + np.isfinite(x).max(), arrays(([12, 16, 12], "int32")), target=REAL[1])


def test_tracing_ends_for_a_loop_that_transposes_its_state():
    def program(a, b, trips):
        for _ in range(trips[0]):
            a, b = b.T, a
        return a, b

    assert_equals_numpy(program, lambda: [np.tri(3), np.eye(3, k=1), np.array([3])])


@pytest.mark.parametrize(
    "pick",
    [lambda x, i: np.take_along_axis(x[x[:, 0] > 0], i, 1), lambda x, i: x[np.flatnonzero(x[:, 0]), i[:, 0]]],
)
def test_indices_whose_lengths_clash_at_run_time_raise_index_error(pick):
    with pytest.raises(IndexError, match="broadcast"):
        tw.jit(pick)(np.tri(4, 3, -2), np.zeros((4, 1), int))


def test_a_loop_may_read_an_array_after_a_write_of_no_elements():
    def program(x):
        y, total = x + 1, x
        for _ in range(5):
            y[2:2] = 0
            total = total + y
        return total

    assert_equals_numpy(program, arrays(([3], "float32")))


def test_a_copy_of_symbolic_length_is_cut_into_chunks_only_once():
    stepped = arrays(([16], "float32", "small", "stepped"))
    assert_equals_numpy(lambda x: np.roll(x, -1), stepped, target=REAL[0], dynamic=True)


@pytest.mark.parametrize("tile", [None, 8])
def test_a_mask_skips_no_term_that_the_rows_of_a_halo_need(tile):
    def program(x):
        scores = np.where(np.tri(len(x), dtype=bool), x, -np.inf)
        below = scores.max(1, keepdims=True) - x
        return below[2:] * below[:-2]

    assert_equals_numpy(program, lambda: [np.arange(576, dtype=np.float32).reshape(24, 24) % 25], tile=tile)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_many_16_bit_floats_are_scattered_into_few(dtype):
    def program(top, places, values):
        np.maximum.at(top, places, values)

    def arguments():
        return [np.zeros(3, dtype), np.arange(3000) % 3, (np.arange(3000) % 100).astype(dtype)]

    assert_equals_numpy(program, arguments, target=cramped(HOST))


@pytest.mark.parametrize("dtype", ["int64", "int8"])
def test_rows_change_their_pitch_in_a_type_without_vector_arithmetic(dtype):
    def program(x):
        slope = x[:, 1:-1] - x[:, 2:]
        return np.roll(slope, -2, 0) + np.roll(slope, -3, 1) - slope

    assert_equals_numpy(program, arrays(([67, 33 if dtype == "int64" else 67], dtype)), target=REAL[0])


@pytest.mark.parametrize("mode", ["full", "same"])
def test_an_infinite_tap_spoils_only_the_sums_that_it_is_in(mode):
    def program(x, taps):
        return np.convolve(x, taps, mode), np.correlate(taps, x, mode)

    assert_equals_numpy(program, lambda: [np.arange(1.0, 8), np.array([np.inf, 2, 3, -np.inf])])


def test_a_gradient_of_bfloat16_is_float64():
    assert_equals_numpy(np.gradient, arrays(([5], "bfloat16")))


def test_a_loop_replaces_a_read_only_array_with_one_that_can_be_written():
    def program(x):
        for step in range(9):
            x = x * 2 % 5 + step
        x[0] -= 1
        return x

    assert_equals_numpy(program, lambda: [np.broadcast_to(np.arange(3), (4, 3))])


def test_a_scalar_is_divided_by_an_element():
    assert_equals_numpy(lambda x: (x.sum() / x[1], x[0] / x[2]), lambda: [np.arange(1.0, 5)])


@pytest.mark.parametrize("sums", [False, True])
def test_an_empty_loop_loads_nothing_ahead(sums):
    table = tw.constant(np.ones(2, np.float32))

    def program(keys, picks):
        counts = np.bincount(keys.ravel() % 2)
        result = (picks + counts)[4:].sum() if sums else np.roll(table[picks] + counts, (-1, -3), (0, 0))
        return result, counts

    arguments = np.zeros((2, 2, 0), np.int32), np.zeros(0, np.uint8)
    with memory_laid_out("together"):
        results = tw.jit(program, dynamic=True)(*arguments)
    np.testing.assert_equal(results, program(*arguments))
