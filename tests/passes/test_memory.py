"""The memory planner."""

import itertools
import random

import pytest

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import U8
from tilewright.passes.tasks.memory import plan


def life(size, first, last):
    return Buffer("b", "workspace", U8, (size,)), first, last


def offsets(lives):
    return [offset for _, offset in plan(lives, 64)]


@pytest.mark.parametrize("seed", range(10))
def test_buffers_that_live_together_never_overlap(seed):
    between = random.Random(seed).randint
    lives = [
        life(between(0, 9) * between(1, 99), first := between(0, 60), first + between(0, 9))
        for _ in range(99)
    ]
    placed = dict(plan(lives, 64))
    assert all(offset % 64 == 0 for offset in placed.values())
    for (a, a_first, a_last), (b, b_first, b_last) in itertools.combinations(lives, 2):
        if max(a_first, b_first) <= min(a_last, b_last):
            assert min(placed[a] + a.nbytes, placed[b] + b.nbytes) <= max(placed[a], placed[b])


def test_a_long_chain_needs_two_places():
    assert set(offsets([life(100, step, step + 1) for step in range(5000)])) == {0, 128}


def test_neighbouring_holes_merge():
    assert offsets([life(64, 0, 0), life(64, 0, 1), life(64, 0, 5), life(128, 2, 3)]) == [0, 64, 128, 0]


def test_free_memory_at_the_end_is_extended():
    assert offsets([life(64, 0, 0), life(640, 1, 1)]) == [0, 0]
