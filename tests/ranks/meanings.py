"""Each collective against NumPy on the arrays of all ranks, which every rank can make."""

import functools
import re

import numpy as np
import pytest

import tilewright as tw
from tilewright.ir import dtypes

OPERATIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def check_meanings(rank, ranks, group=None):
    rng, same = np.random.default_rng(0), functools.partial(np.testing.assert_array_equal, strict=True)
    for dtype in dtypes.SUPPORTED:
        every = rng.integers(0, 4, (ranks, 2 * ranks, ranks)).astype(dtype)
        own = every[rank].T.copy().T
        for op, function in OPERATIONS.items():
            same(tw.all_reduce(own, op, group), function.reduce(every, 0, dtype))
        same(tw.reduce_scatter(own, "sum", 1, group), every.sum(0, dtype)[:, rank, None])
        same(tw.all_gather(own, -1, group), np.concatenate(every, -1))
        same(own, every[rank])

    for rows in (0, 3, 70):  # The last are cut, if small blocks are.
        every = rng.integers(0, 9, (ranks, ranks, rows, 5)).astype(np.float32)
        own = np.concatenate(every[rank])
        same(tw.all_reduce(own, "mean", group), np.concatenate(every.mean(0)))
        same(tw.reduce_scatter(own, group=group), every.sum(0)[rank])
        same(tw.all_gather(own, group=group), every.reshape(-1, 5))
        same(tw.all_to_all(own, group=group), np.concatenate(every[:, rank]))

    splits = rng.integers(0, 4, (ranks, ranks)) * (np.arange(ranks)[:, None] != 1)
    runs = [[rng.random((length, 2)) for length in lengths] for lengths in splits]
    arrived = tw.all_to_all(np.concatenate(runs[rank]), splits[rank].tolist(), group)
    same(arrived, np.concatenate([theirs[rank] for theirs in runs]))

    one_nan = np.where(np.arange(ranks) == rank, np.nan, 1)
    assert all(np.isnan(tw.all_reduce(one_nan, op, group)).all() for op in OPERATIONS)
    # Added one by one in float16, the small terms would be lost.
    same(tw.all_reduce(np.float16(1 if rank else 2048), group=group), np.float16(2047 + ranks))
    same(tw.all_reduce(np.ones(2, ">f4"), group=group), np.full(2, ranks, np.float32))


def check_mismatches(rank):
    """Rank 1 has the odd array. All ranks are told, and can carry on."""
    usual = np.ones((2, 3), np.float32)
    for odd in (usual[:1], usual[:0], usual.T, usual.astype(np.int32)):
        for collective in (tw.all_gather, tw.all_reduce):
            theirs = re.escape(f"{odd.dtype}{list(odd.shape)}")
            with pytest.raises(RuntimeError, match=rf"float32\[2, 3\], but rank 1 .* {theirs}"):
                collective(odd if rank == 1 else usual)
