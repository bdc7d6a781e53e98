"""Programs with collectives, each with a maker of one rank's arguments."""

import contextlib
from unittest import mock

import numpy as np

import tilewright as tw
from tilewright.transport import messages

PROGRAMS = {}


@contextlib.contextmanager
def cutting_small_blocks():
    with mock.patch.multiple(messages, LEAST_CUT_BYTES=1024, LEAST_CUT_ROWS=64):
        yield


def takes(make):
    """`make` takes a maker of arrays, the rank and the number of ranks."""

    def enter(program):
        def arguments(rank, ranks, seed=0):
            rng = np.random.default_rng([seed, rank])
            return make(lambda *shape: rng.standard_normal(shape, np.float32), rank, ranks)

        PROGRAMS[program] = arguments
        return program

    return enter


@takes(lambda normal, rank, ranks: (normal(2 * ranks, 3 * ranks),))
def each_kind(x):
    gathered = tw.all_gather(x.T, axis=-1) + 1
    return tw.all_reduce(x * 2), gathered, tw.reduce_scatter(x, "mean", axis=1), tw.all_to_all(x[::-1])


@takes(lambda normal, rank, ranks: (normal(5), rank))
def unused_repeated_and_constant(x, rank):
    tw.all_gather(x)
    twice = tw.all_reduce(x) + tw.all_reduce(x)
    return twice, tw.all_reduce(np.arange(3) + rank), tw.all_reduce(1), tw.all_reduce(x[:0])


@takes(lambda normal, rank, ranks: (normal(4, 3), normal(4, 3)))
def writes_in_place(x, y):
    total = tw.all_reduce(x)
    x += 1
    total[0] = 0
    y[1:] = tw.all_reduce(x[1:], "max")
    return total


@takes(lambda normal, rank, ranks: (normal(6, 4), normal(4)))
def in_a_loop(x, fixed):
    out = np.zeros_like(x)
    for row in tw.parallel(len(x)):
        out[row] = tw.all_reduce(x[row]) + tw.all_reduce(fixed)
    return out


@takes(lambda normal, rank, ranks: (normal(7) * 20,))
def until_all_agree(x):
    steps = 0
    while tw.all_reduce(np.abs(x).max(), "max") > 1:
        x, steps = x * 0.5, steps + 1
        if tw.all_reduce(x.sum()) > 0:
            x = x - tw.all_reduce(x, "mean")
    return x, steps


@takes(lambda normal, rank, ranks: (normal(9 * rank, 3), ranks))
def splits_from_values(x, ranks):
    owners = (np.abs(x[:, 0]) * 7).astype(np.int32) % ranks
    leaving = (owners == np.arange(ranks)[:, None]).sum(-1)
    arrived = tw.all_to_all(x[np.argsort(owners, kind="stable")], leaving)
    return arrived, tw.all_to_all(arrived * 2, tw.all_to_all(leaving))


@takes(lambda normal, rank, ranks: (normal(2, 35, 8 + rank), normal(8 + rank, 12), normal(12)))
def product_then_sum(x, w, bias):
    return np.tanh(tw.all_reduce(x @ w + bias))


@takes(lambda normal, rank, ranks: (normal(66 * ranks, 8), normal(8, 5)))
def product_then_the_others(x, w):
    return tw.reduce_scatter(x @ w), tw.all_gather(x @ (w + 1), axis=1), tw.all_to_all(x @ (w * 2))


@takes(lambda normal, rank, ranks: (normal(70, 8), normal(8, 6), rank == 0))
def only_one_rank_has_a_product(x, w, is_first):
    return tw.all_reduce(x @ w if is_first else x[:, :6])
