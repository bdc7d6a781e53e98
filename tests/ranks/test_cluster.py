"""Simulated ranks: their errors, and the time of their links."""

import numpy as np
import pytest

import tilewright as tw
from tests.ranks import programs
from tests.ranks.meanings import check_mismatches
from tests.ranks.programs import PROGRAMS, cutting_small_blocks
from tilewright.npu.simulator.collectives import LINK_TRACK
from tilewright.profiles import TASKS
from tilewright.transport.messages import PIECES

X = np.ones((12, 100), np.float32)


def on_npu(function):
    return tw.jit(function, target="ascend-910b")


def link_seconds(profile):
    return [(end - start) / profile.ticks_per_second for _, start, end in profile.timeline[LINK_TRACK]]


def test_a_link_takes_the_time_of_a_ring():
    def every_kind(x):
        return tw.all_reduce(x), tw.all_gather(x), tw.reduce_scatter(x), tw.all_to_all(x)

    whole, step = X.nbytes / 1e9, 1e-6
    profiles = tw.Cluster(bandwidth=1e9, latency=step).profile(on_npu(every_kind), [(X,)] * 4)
    expected = [6 * (step + whole / 4), 3 * (step + whole), 3 * (step + whole / 4), step + 3 * whole / 4]
    for profile in profiles:
        assert link_seconds(profile) == pytest.approx(expected)
        assert profile.seconds > sum(expected) and "simulated" in profile.title
        assert profile.bytes_moved["link"] == 6 * X.nbytes


def test_the_busiest_link_decides_a_ragged_exchange():
    arguments = [(X, np.array([2, 10])), (X, np.array([3, 9]))]
    for profile in tw.Cluster(1e9, 0).profile(on_npu(lambda x, splits: tw.all_to_all(x, splits)), arguments):
        assert link_seconds(profile) == pytest.approx([8 / 1e9, 10 * X[0].nbytes / 1e9])


def test_every_rank_waits_for_the_slowest_even_if_only_that_needs_values():
    def uneven(x, is_slow):
        if not is_slow:
            return tw.all_reduce(x[0]) * 2
        total = tw.all_reduce(np.sin(np.tile(x, (400, 1))).sum(0))
        return total[total > 0]

    fast = on_npu(uneven)
    (alone,), (quick, slow) = (tw.Cluster().profile(fast, [(X, False), (X, True)][:n]) for n in (1, 2))
    assert quick.timeline[LINK_TRACK] == slow.timeline[LINK_TRACK]
    assert quick.timeline[LINK_TRACK][0][1] > alone.timeline[LINK_TRACK][0][1]


def test_the_timeline_shows_pieces_travelling_while_the_cores_compute():
    program = programs.product_then_sum
    with cutting_small_blocks():
        profile, _ = tw.Cluster().profile(on_npu(program), [PROGRAMS[program](0, 2)] * 2)
    tasks = [span for track, spans in profile.timeline.items() if track.unit == TASKS for span in spans]
    pieces = profile.timeline[LINK_TRACK]
    assert len(pieces) == PIECES
    assert any(max(pieces[0][1], start) < min(pieces[0][2], end) for _, start, end in tasks)


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (lambda: tw.all_gather(X), RuntimeError, "started the all_reduce .* but rank 1 the all_gather"),
        (lambda: tw.all_reduce(X[1:]), RuntimeError, r"on float32\[12, 100\], but"),
        (lambda: None, RuntimeError, "rank 1 ended without starting the all_reduce"),
        (lambda: 1 // 0, ZeroDivisionError, "on simulated rank 1"),
    ],
)
def test_ranks_that_disagree_raise_and_never_hang(other, error, message):
    with pytest.raises(error, match=message):
        tw.Cluster().run(lambda function: function(), [(lambda: tw.all_reduce(X),), (other,)])


def test_shapes_and_dtypes_that_differ_are_named():
    tw.Cluster().run(check_mismatches, [(0,), (1,), (2,)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.Cluster(bandwidth=0), "bandwidth must be above 0"),
        (lambda: tw.Cluster(latency=np.nan), "latency must be at least 0"),
        (lambda: tw.Cluster().run(tw.all_reduce, []), "from 1 to"),
        (lambda: tw.Cluster().run(tw.all_reduce, [X, X]), "a tuple of arguments for each rank"),
        (lambda: tw.Cluster().profile(tw.all_reduce, [(X,)]), r"what tw\.jit gives"),
        (lambda: tw.Cluster().profile(tw.jit(lambda x: -x), [(X,)]), "Use an Ascend target"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
