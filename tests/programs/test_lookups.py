"""Indices that come from data: their ranges, their checks, and the gathers and scatters that use them."""

import numpy as np
import pytest

import tilewright as tw
from benchmarks.field_programs import sparse_matvec
from tests.machines import AVX2, HOST, cramped
from tests.programs.comparing import assert_equals_numpy

EXTREMES = [0, 1, -1, 7, 255, 256, -257, 2**31 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63)]


def table_and_keys():
    return [np.arange(256.0), np.array(EXTREMES)]


def safe_indices(table, keys):
    narrow, n = keys.astype(np.uint8), len(table)
    indices = (
        keys % n,
        np.clip(keys, -n, n - 1),
        (keys[:, None] * np.arange(1, 4)).argmax(0) % n,
        np.where(keys < 0, narrow.astype(int) % n, n - 1),
        np.minimum((narrow >> 4).astype(int) * 16 + (keys & 15), n - 1),
    )
    return (*(table[index] for index in indices), table[(table[:, None] - keys[:4]).argmin(0)])


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_index_that_is_plainly_in_range_has_no_check(dynamic):
    program = assert_equals_numpy(safe_indices, table_and_keys, dynamic=dynamic)
    assert "checked(" not in program.ir("tensor")


@pytest.mark.parametrize(
    "index",
    [
        lambda keys: keys % 257,
        lambda keys: (keys & 255) + 1,
        lambda keys: (keys & 255) - 257,
        lambda keys: np.minimum(np.maximum(keys, 0) + 1, 255),
        lambda keys: np.minimum(np.maximum(keys, 0) * 2, 255),
        lambda keys: np.where(keys < 0, 0, 256),
    ],
)
def test_an_index_that_may_leave_its_range_or_wrap_round_is_checked(index):
    for function in (lambda table, keys: table[index(keys)], tw.jit(lambda table, keys: table[index(keys)])):
        with pytest.raises(IndexError):
            function(*table_and_keys())


def test_counts_of_bounded_values_have_a_known_length():
    def counts(x):
        return np.bincount(x.ravel(), minlength=256), np.bincount(x.argmax(1), minlength=x.shape[1])

    program = assert_equals_numpy(
        counts, lambda: [np.random.default_rng(0).integers(0, 256, (40, 9), np.uint8)]
    )
    assert " = int(" not in program.ir("tensor")


def test_counts_refuse_values_at_either_extreme():
    fast = tw.jit(np.bincount, dynamic=True)
    np.testing.assert_array_equal(fast(np.array([3, 0, 3])), [1, 0, 0, 2])
    for bad in (-1, 2**63 - 1):
        with pytest.raises(ValueError, match="negative, or too large"):
            fast(np.array([3, bad, 3]))


@pytest.mark.parametrize("machine", [HOST, cramped(HOST)], ids=["host", "cramped"])
def test_gathers_of_every_length_and_rows_picked_from_a_large_table(machine):
    def picks(table, keys, levels):
        bags = (table[keys] * levels[:, :, None]).sum(1)
        return (
            bags,
            table[keys[0]],
            table[:, 0][keys].sum(1),
            table[:256, 1][levels],
            table[keys, levels % 40],
        )

    def arguments():
        rng = np.random.default_rng(0)
        keys = rng.integers(-4000, 4000, (23, 7), np.int32)
        return [rng.random((4000, 40), np.float32), keys, rng.integers(0, 256, keys.shape, np.uint8)]

    program = assert_equals_numpy(picks, arguments, target=machine)
    assert "prefetch(table[" in program.ir("block")
    table, keys, levels = arguments()
    keys[-1, -1] = 4000
    with pytest.raises(IndexError, match="size 4000"):
        program(table, keys, levels)


def totals_by_key(keys, rows, peaks):
    sums = np.ones((len(peaks), rows.shape[1]), rows.dtype)
    np.add.at(sums, keys, rows)
    np.maximum.at(peaks, keys, rows[:, 0])
    return sums, np.bincount(keys % 7, minlength=7)


@pytest.mark.parametrize("dynamic", [False, True])
def test_tiles_scatter_into_copies_of_a_small_target(dynamic):
    def arguments():
        rng = np.random.default_rng(0)
        return [rng.integers(-11, 11, 3001), rng.standard_normal((3001, 3)), rng.standard_normal(11) + 2]

    program = assert_equals_numpy(totals_by_key, arguments, target=cramped(HOST), dynamic=dynamic)
    assert "partial" in program.ir("tile")
    keys, rows, peaks = arguments()
    keys[2000] = 11
    with pytest.raises(IndexError):
        program(keys, rows, peaks)


def test_ragged_rows_of_any_length_with_bounds_and_indices_from_the_end():
    rng = np.random.default_rng(0)
    starts = np.array([-999, 0, 1, 49, 98, 98, 400, -40, -3, 999, 7], np.int32)
    values, columns, x = rng.random(500), rng.integers(-30, 30, 500, np.int32), rng.random(30)
    program = assert_equals_numpy(sparse_matvec, lambda: [values, columns, starts, x], 1e-12)
    for place, wrong in (5, 30), (5, -31), (200, 30):
        with pytest.raises(IndexError, match="size 30"):
            program(values, np.where(np.arange(500) == place, np.int32(wrong), columns), starts, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_short_ragged_rows_count_their_last_point_once(dtype):
    def by_row(values, columns, starts, x):
        sums, products = np.empty((2, len(starts) - 1), x.dtype)
        for row in range(len(sums)):
            span = slice(starts[row], starts[row + 1])
            sums[row], products[row] = (values[span] * x[columns[span]]).sum(), x[columns[span]].prod()
        return sums, products

    rng = np.random.default_rng(0)
    starts = np.cumsum(np.arange(-1, 11).clip(0))
    values, x = (rng.integers(1, 4, size).astype(dtype) for size in (starts[-1], 9))
    if dtype != np.int32:
        values[starts[3] - 1] = np.inf
    columns = rng.integers(0, 9, starts[-1])
    assert_equals_numpy(by_row, lambda: [values, columns, starts, x])


def test_a_scatter_stays_whole_where_its_target_turns_out_too_long_to_copy():
    def spread(sources, targets, mass):
        return np.bincount(targets, mass[sources], len(mass))

    rng = np.random.default_rng(0)
    arguments = [*rng.integers(0, 20_000, (2, 200_000)), rng.random(20_000)]
    assert_equals_numpy(spread, lambda: arguments)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64])
def test_a_lookup_sees_the_positions_that_were_just_written(dtype):
    def hops(table, places, pixels):
        places[:] = table[places]
        places[:] = table[places]
        for channel in (0, 1, 2):
            pixels[:, channel] = places + channel
        return table[pixels[:, 0]]

    def arguments():
        rng = np.random.default_rng(0)
        return [rng.integers(-128, 128, shape).astype(dtype) for shape in (256, 100, (100, 3))]

    assert_equals_numpy(hops, arguments, target=AVX2)
