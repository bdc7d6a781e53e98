"""The buffers and flags of compiled vector blocks, against the vendor's own counts."""

import numpy as np
import pytest
from npu.chips import REAL, SMALL
from programs.comparing import assert_equals_numpy

import tilewright as tw
from benchmarks.programs import add_rms_norm
from tilewright.ir.statements import walk
from tilewright.npu.isa import Instruction
from tilewright.npu.scheduling import LEVELS


def two_outputs(a, b):
    s = a + b
    return s, np.exp(s) * a


# Each with the vendor's buffers at levels 0, 1 and 2, and ours.
BLOCKS = {
    "a+b": (lambda a, b: a + b, (6, 6, 6), (6, 6, 6)),
    "exp(a*b+c)": (lambda a, b, c: np.exp(a * b + c), (6, 8, 10), (4, 8, 9)),
    "a*b+c*d+e": (lambda a, b, c, d, e: a * b + c * d + e, (7, 12, 15), (5, 12, 14)),
    "two outputs": (two_outputs, (6, 9, 9), (5, 8, 9)),
}


def inputs(function, shape):
    return list(np.random.default_rng(0).random((function.__code__.co_argcount, *shape), np.float32))


def vector_body(program):
    (routine,) = program._compiled.routines.values()
    return routine.vector


def instructions(body):
    return [statement for statement in walk(body) if isinstance(statement, Instruction)]


def buffers(program):
    return len({tile.address for each in instructions(vector_body(program)) for tile in each.tiles})


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", BLOCKS)
def test_buffer_counts_match_or_beat_the_vendors(name, level):
    function, theirs, ours = BLOCKS[name]
    arguments = inputs(function, (5000,))
    program = assert_equals_numpy(function, lambda: arguments, target=SMALL[0], buffers=level, tile=256)
    assert buffers(program) == ours[level] <= theirs[level]


@pytest.mark.parametrize(("chip", "best"), [(REAL[0], 1), (REAL[1], 2)])
def test_the_default_level_is_the_fastest_one(chip, best):
    arguments = [np.empty(shape, np.float32) for shape in ((1024, 4096), (1024, 4096), 4096)]
    seconds = {
        level: tw.jit(add_rms_norm, target=chip, buffers=level)
        .compile(*arguments)
        .profile(*arguments)
        .seconds
        for level in (None, 1, 2)
    }
    assert seconds[None] <= 1.02 * seconds[best] < 0.9 * seconds[3 - best]


def test_scalars_take_no_buffer():
    (x,) = inputs(lambda x: x, (5000,))
    assert buffers(tw.jit(lambda x, k: x * k + 2, target=SMALL[0], buffers=1, tile=256).compile(x, 3.0)) == 4


def test_a_broadcast_input_is_pinned_and_loaded_once_a_task():
    x, row = np.ones((100, 256), np.float32), np.arange(256, dtype=np.float32)
    program = assert_equals_numpy(
        lambda x, row: x * row, lambda: (x, row), target=SMALL[0], buffers=2, tile=(4, 256)
    )
    profile = program.profile(x, row)
    tasks = sum(len(spans) for track, spans in profile.timeline.items() if track.unit == "tasks")
    assert profile.bytes_moved["GM->UB"] == x.nbytes + tasks * row.nbytes
    assert buffers(program) == 5
