"""`program.profile` on the CPU, and what all targets share of it."""

import itertools
import json
import re

import numpy as np
import pytest

import tilewright as tw
from tests.machines import HOST, cramped
from tilewright.errors import Location
from tilewright.profiles import MOST_SPANS, BlockTime, shared_out, work_of
from tilewright.profiles.table import block_table, lines_of, quantity


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def profiled(function, *args, **options):
    program = tw.jit(function, **options).compile(*args)
    return program, program.profile(*args)


def scanned_product(x, w):
    with tw.scope("product", tile=32):
        y = x @ w
    with tw.scope("scan"):
        return np.cumsum(y[::-1].ravel())


@pytest.mark.parametrize("target", ["cpu", "ascend-910b"])
def test_blocks_are_the_launches_of_the_execute_level(target):
    program, profile = profiled(scanned_product, normal(96, 64), normal(64, 80), target=target)
    listed = re.findall(r"(launch\d+) for.*\n(?: *wait.*\n)* *(block_\w+)", program.ir("execute"))
    assert [(block.name, block.block) for block in profile.blocks] == listed
    product, line = profile.blocks[0], scanned_product.__code__.co_firstlineno + 2
    assert (product.scope, [place.line for place in product.locations]) == ("product", [line])
    assert (product.runs, product.flops) == (1, 2 * 96 * 64 * 80)
    assert product.bytes == 4 * (96 * 64 + 64 * 80 + 96 * 80)
    assert 0 < sum(block.seconds for block in profile.blocks) <= profile.seconds
    slowest = max(profile.blocks, key=lambda block: block.seconds)
    title, heading, first, *_ = str(profile).splitlines()
    assert title.endswith("measured" if target == "cpu" else "simulated")
    assert heading.split() == ["block", "scope", "lines", "time", "share", "tasks", "FLOPs", "bytes"]
    assert first.split()[:3] == [slowest.name, slowest.scope, lines_of(slowest.locations)]


def test_the_trace_has_a_span_for_each_task_and_no_thread_runs_two_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "3")
    program, profile = profiled(scanned_product, normal(512, 256), normal(256, 256))
    profile.save(tmp_path / "trace.json")
    events = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    for block in profile.blocks:
        assert sum(event["name"] == block.title for event in events) == block.tasks
    assert (
        profile.blocks[0].tasks == int(re.search(r"launch0 for task < (\d+)", program.ir("execute"))[1]) > 1
    )
    assert 1 <= len(profile.timeline) <= 3
    for spans in profile.timeline.values():
        times = [0, *(time for _, *ends in spans for time in ends), profile.ticks]
        assert times == sorted(times)


def test_only_a_profile_has_timing_in_its_code():
    x, w = normal(96, 64), normal(64, 80)
    program, _ = profiled(scanned_product, x, w)
    assert "call_timed" not in program.source()
    np.testing.assert_allclose(program(x, w), scanned_product(x, w), 1e-3, 1e-2)


def halve_until_small(x):
    while x.max() > 1:
        x *= 0.5


def shift(left, right, scale):
    left += right * scale


def test_every_run_starts_from_the_arguments_as_they_are_and_leaves_them_so():
    x = np.full((6, 400), 8, np.float32)[::-2, 1::2]
    _, profile = profiled(halve_until_small, x, target=cramped(HOST))
    assert (x.base == 8).all()
    assert max(block.runs for block in profile.blocks) == 3
    whole = np.arange(100.0)
    profiled(shift, whole[10:], whole[:-10], 2.0)
    assert (whole == np.arange(100)).all()


def test_the_copies_are_what_the_program_would_have_written():
    whole = np.arange(100.0)
    args = whole[10:], whole[:-10], 2.0
    program = tw.jit(shift).compile(*args)
    trials = program.trials(*args)
    trials.typical(program.compiled.timer(program.plan), 0.002)
    shift(*args)
    np.testing.assert_array_equal(*trials.written, whole)


def relax(x, steps):
    for _ in range(steps):
        x[:] = np.tanh(x[::-1] + 1)
    return np.cumsum(x)


def test_a_long_loop_has_a_short_timeline_and_whole_counts(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "1")
    _, profile = profiled(relax, normal(64), MOST_SPANS, target=cramped(HOST), dynamic=True)
    assert sum(map(len, profile.timeline.values())) == MOST_SPANS and "only the first" in str(profile)
    *looped, last = profile.blocks
    assert {block.runs for block in looped} == {MOST_SPANS} and last.runs == 1 and last.seconds > 0
    assert sum(block.flops for block in looped) == 2 * 64 * MOST_SPANS
    assert sum(block.seconds for block in profile.blocks) <= profile.seconds


def positives(x, places):
    return x[x > 0] * 2, x[places]


def test_sizes_come_from_the_call_and_work_that_values_decide_is_unknown():
    program = tw.jit(positives, dynamic=True).compile(normal(50), np.arange(3))
    small, large = (program.profile(normal(n), np.arange(3)) for n in (100, 1000))
    assert 9 * small.blocks[0].flops < large.blocks[0].flops
    assert None in [block.flops for block in large.blocks] and "?" in str(large)
    assert program.profile(normal(0), np.arange(0)).seconds > 0
    with pytest.raises(IndexError, match="out of"):
        program.profile(normal(2), np.arange(3))


def triangle(x):
    for i in range(len(x)):
        x[i, : i + 1] = x[i, : i + 1] * 3 + 1


def smooth(x):
    return x[1:] + x[:-1]


def look_up(table, places):
    return table[places % 1000]


@pytest.mark.parametrize("tile", [None, 7])
@pytest.mark.parametrize(
    ("function", "args", "flops", "nbytes"),
    [
        (triangle, [normal(50, 50)], 2 * 1275, 2 * 4 * 1275),
        (smooth, [normal(1001)], 1000, 4 * 2001),
        (look_up, [normal(1000, 16), np.arange(10)], 10, 8 * 10 + 2 * 4 * 160),
    ],
)
def test_work_is_what_a_count_by_hand_gives(function, args, flops, nbytes, tile):
    (work,) = work_of(tw.jit(function, tile=tile).compile(*args).compiled.tasks, {}).values()
    assert work == pytest.approx((flops, nbytes))


def test_time_is_shared_among_the_spans_that_overlap():
    starts = np.random.default_rng(0).integers(0, 60, 40)
    ends = starts + np.random.default_rng(1).integers(0, 12, 40)
    covers = (starts[:, None] <= np.arange(80)) & (np.arange(80) < ends[:, None])
    np.testing.assert_allclose(shared_out(starts, ends), (covers / np.maximum(covers.sum(0), 1)).sum(1))


def test_a_table_stays_short_and_adds_up():
    places = tuple(itertools.starmap(Location, [("a/m.py", 4), ("a/m.py", 9), ("a/m.py", 3), ("n.py", 1)]))
    blocks = [BlockTime((n,), "block", places, n * 1e-3, 1, 2, 1.5e9, None) for n in range(40)]
    _, first, *_, rest, idle = lines = block_table(blocks, 1.0)
    assert len(lines) == 14
    assert first.split() == ["launch39", "m.py:3-4,9", "n.py:1", "39.00", "ms", "3.9%", "2", "1.5", "G", "?"]
    assert (rest.split(), idle.split()[-1]) == (["29", "more", "406.00", "ms", "40.6%", "58"], "22.0%")


def test_a_count_that_rounds_up_takes_the_next_prefix():
    assert [quantity(count, "B") for count in (0, 999, 999_960, 21_360_000)] == [
        "0 B",
        "999 B",
        "1 MB",
        "21.4 MB",
    ]
