"""Faults that the fuzzer has found, each at its smallest."""

import numpy as np
import pytest

import tilewright as tw
from tests.fuzz.drawing import Draw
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


@pytest.mark.parametrize(
    "pick",
    [lambda x, i: np.take_along_axis(x[x[:, 0] > 0], i, 1), lambda x, i: x[np.flatnonzero(x[:, 0]), i[:, 0]]],
)
def test_indices_whose_lengths_clash_at_run_time_raise_index_error(pick):
    with pytest.raises(IndexError, match="broadcast"):
        tw.jit(pick)(np.tri(4, 3, -2), np.zeros((4, 1), int))
