"""Loops that feed one product from another, in which the cube runs ahead of the vector cores."""

import numpy as np
import pytest
from npu.assembler import assemble

import tilewright as tw
from benchmarks.programs import causal_attention, flash_attention
from tests.npu.chips import REAL, SMALL, on
from tests.programs.comparing import assert_equals_numpy
from tests.programs.test_hard_values import normal


def fading(q, k, v, count):
    """What is added a trip late needs that trip's counter, and its largest score."""
    total = np.zeros_like(q)
    for trip in range(count):
        scores = q @ k[trip].T
        total = total * 0.5 + np.tanh(scores) @ v[trip] * scores.max(-1, keepdims=True) + trip
    return total


def weighed_by_its_total(q, k, v, count):
    """The second product needs the total so far, so nothing can be added late."""
    total = np.zeros_like(q)
    for trip in range(count):
        total = total + np.tanh(q @ k[trip].T + total.sum(-1, keepdims=True)) @ v[trip] / 9
    return total


def recurrent(q, k, v, count):
    """The first product needs the last trip's result, so it can't run early."""
    for trip in range(count):
        q = q + np.tanh(q @ k[trip].T) @ v[trip] / 9
    return q


def with_scores_added(q, k, v, count):
    total = np.zeros_like(q)
    for trip in range(count):
        scores = q @ k[trip].T
        total = total + np.tanh(scores) @ v[trip] + scores[:, :1]
    return total


@pytest.mark.parametrize(
    ("attend", "products", "chip"),
    [
        (fading, 3, REAL[0]),
        (fading, 3, REAL[1]),
        (weighed_by_its_total, 2, REAL[0]),
        (recurrent, 2, REAL[1]),
        (with_scores_added, 2, REAL[1]),
    ],
)
def test_any_number_of_trips_equals_numpy(attend, products, chip):
    def heads(q, k, v):
        out = np.empty_like(q)
        for head in range(len(q)):
            out[head] = attend(q[head], k, v, head)
        return out

    arguments = [x / 4 for x in normal((8, 20, 24), (8, 17, 24), (8, 17, 24))]
    program = assert_equals_numpy(heads, lambda: arguments, target=chip)
    assert program.ir("block").count("= contract(") == products
    assemble(program.source(), chip)


@pytest.mark.parametrize(
    ("chip", "dtype"), [(SMALL[0], np.float32), (SMALL[1], np.float16)], ids=("910b", "950")
)
def test_a_stream_with_a_ragged_last_trip(chip, dtype):
    def arguments():
        return [x.astype(dtype) for x in normal(*[(1, 150, 24)] * 3)]

    tolerance = 100 * np.finfo(np.float32).eps + 10 * np.finfo(dtype).eps
    program = assert_equals_numpy(causal_attention, arguments, tolerance, target=chip, tile=(1, 32, 32))
    assemble(program.source(), chip)


@on(REAL)
def test_the_cube_multiplies_while_the_vector_cores_compute(chip):
    arguments = np.empty((3, 1, 1024, 64), np.float32)
    timeline = tw.jit(flash_attention, target=chip).compile(*arguments).profile(*arguments).timeline
    cube, vector = timeline["cube 15", "M"], timeline["vector 30", "V"]
    both = sum(max(0, min(b, d) - max(a, c)) for _, a, b in cube for _, c, d in vector)
    assert both > 0.6 * sum(end - start for _, start, end in cube)
