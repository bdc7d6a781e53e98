"""Index maps as strided copies, against NumPy's own indexing."""

import dataclasses

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, parameter, routine

from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.symbolic import Var
from tilewright.npu import copies, isa, pto, simulator
from tilewright.npu.machines import CopyLimits
from tilewright.npu.scheduling import schedule

NARROW = dataclasses.replace(
    CHIPS[1], copies=CopyLimits(4, runs=3, run_bytes=70, gap_blocks=2, loop_count=2, loop_stride_bytes=600)
)
SIZE = 1 << 14


def least(a, b):
    return np.minimum(a, b) if isinstance(a + b, np.ndarray) else sym.minimum(a, b)


# name: (shape, address, whether each element has its own). `k` is 3, and arrives at run time.
MAPS = {
    "slice": (lambda k: (5, 21), lambda k, i, j: 7 + 100 * i + j, True),
    "ragged": (lambda k: (k + 2, 9 * k), lambda k, i, j: k + 40 * i + j, True),
    "reversed rows": (lambda k: (6, 8), lambda k, i, j: 900 - 30 * i + j, True),
    "run-time stride": (lambda k: (4, 8), lambda k, i, j: 10 * k * i + j, True),
    "broadcast": (lambda k: (5, 20), lambda k, i, j: j + 0 * i, False),
    "sliding window": (lambda k: (7, 12), lambda k, i, j: i + j, False),
    "transpose": (lambda k: (11, 19), lambda k, i, j: i + 50 * j, True),
    "every other column": (lambda k: (3, 17), lambda k, i, j: 100 * i + 2 * j, True),
    "every third column": (lambda k: (k + 14, 300), lambda k, i, j: 901 * i + 3 * j + k, True),
    "many reversed rows": (lambda k: (30 * k, 8), lambda k, i, j: 2000 - 9 * i + j, True),
    "reversed columns": (lambda k: (2, 700), lambda k, i, j: 1000 * i + 800 - j, True),
    "remainders": (lambda k: (13, 10), lambda k, i, j: (i + 1) % 2 * 999 + (i + 1) // 2 * 10 + j, True),
    "run-time crop": (lambda k: (17 - k, 3), lambda k, i, j: (i + k) % 3 * 99 + (i + k) // 3 * 3 + j, True),
    "quotients": (lambda k: (23, 8), lambda k, i, j: (i + k) // 10 * 500 + (i + k) % 10 * 8 + j, True),
    "falling quotients": (
        lambda k: (19, 8),
        lambda k, i, j: (40 - 2 * i) // 15 * 999 + (40 - 2 * i) % 15 * 8 + j,
        True,
    ),
    "run-time divisor": (lambda k: (11, 8), lambda k, i, j: i // k * 400 + i % k * 8 + j, True),
    "split columns": (lambda k: (3, 96), lambda k, i, j: 32 * i + j // 32 * 700 + j % 32, True),
    "unaligned split": (lambda k: (2, 30), lambda k, i, j: 7 * i + j // 7 * 70 + j % 7, True),
    "flattened": (lambda k: (4, 32), lambda k, i, j: (32 * i + j) // 64 * 99 + (32 * i + j) % 64, True),
    "edge pad": (lambda k: (12, 5), lambda k, i, j: -least(k - least(i, k + 4), 0) * 5 + j, False),
    "edge pad of columns": (lambda k: (2, 20), lambda k, i, j: 20 * i + least(j, 13), False),
    "four axes": (lambda k: (k, 3, 4, 9), lambda k, n, h, w, c: 1000 * n + 10 * h + 100 * w + c, True),
    "batch to space": (
        lambda k: (2, 4, 6, 16),
        lambda k, n, h, w, c: (((h % 2 * 2 + w % 2) * 2 + n) * 2 + h // 2) * 48 + w // 2 * 16 + c,
        True,
    ),
}


def copying(name, direction, dtype, machine):
    """A routine that copies between the mapped elements of a flat array and a dense one."""
    shape_of, address, _ = MAPS[name]
    k = Var("k", 5, low=1)
    axes = [Var("i", size) for size in shape_of(k)]
    flat, dense = np.arange(SIZE).astype(dtype), np.zeros(shape_of(3), dtype) + 1
    buffers = parameter("flat", flat), parameter("dense", dense)
    ends = Element(buffers[0], (address(k, *axes),)), Element(buffers[1], tuple(axes))
    source, target = ends if direction == "load" else ends[::-1]
    window = isa.new_window("tile", flat.dtype, sym.product(shape_of(k)[:-1]), shape_of(k)[-1])
    body = *copies.load(window, source, axes, machine), *copies.store(window, target, axes, machine)
    label = f"{direction}_{list(MAPS).index(name)}"
    return schedule(routine(buffers, label, (k,), vector=body), machine), flat, dense


@pytest.mark.parametrize(
    ("machine", "dtype"),
    [(CHIPS[0], np.float32), (CHIPS[1], np.int16), (NARROW, np.int32), (CHIPS[0], np.uint8)],
)
def test_each_map_copies_what_numpy_indexes(machine, dtype):
    routines = []
    for name, (shape_of, address, is_one_to_one) in MAPS.items():
        places = address(3, *np.indices(shape_of(3)))
        for direction in ("load", "store")[: 1 + is_one_to_one]:
            scheduled, flat, dense = copying(name, direction, dtype, machine)
            expected = flat.copy()
            if direction == "store":
                dense[...] = expected[places] = ~places.astype(np.uint8)
            simulator.run_routine(scheduled, machine, [flat, dense], scalars=[3], delays=0)
            np.testing.assert_array_equal(flat, expected, f"{direction} of {name}")
            np.testing.assert_array_equal(dense, expected[places], f"{direction} of {name}")
            routines.append(scheduled)
    assemble(pto.assembly(routines, machine), machine)


@pytest.mark.parametrize(
    ("name", "on_910b", "on_950"),
    [("slice", 1, 1), ("broadcast", 1, 1), ("transpose", 1, 1), ("remainders", 2, 2), ("four axes", 9, 1)],
)
def test_a_map_takes_few_copies(name, on_910b, on_950):
    for machine, most in zip(CHIPS, (on_910b, on_950), strict=True):
        scheduled, *arrays = copying(name, "load", np.float32, machine)
        timeline = simulator.run_routine(scheduled, machine, arrays, scalars=[3]).timeline
        assert len(timeline["vector 0", "MTE2"]) <= most


def test_wide_elements_that_are_not_adjacent_are_left_to_the_scalar_pipe():
    buffer, column = parameter("x", np.zeros(64, np.int64)), Var("j", 8)
    window = isa.new_window("tile", buffer.dtype, 1, 8)
    assert copies.load(window, Element(buffer, (2 * column,)), (None, column), CHIPS[0]) is None
