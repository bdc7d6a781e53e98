"""Programs whose loops, offsets and shapes depend on sizes and values, compiled to native code."""

import inspect
import re
import sys

import numpy as np
import pytest

import tilewright as tw
from benchmarks.programs import CASES, flash_attention, mixture_of_experts, paged_attention
from tests.machines import HOST, MACHINES, cramped
from tests.programs.comparing import assert_close, assert_equals_numpy, outputs
from tilewright.ir.levels import Kernel, allocated_by
from tilewright.ir.statements import If, Loop, assignments, walk

CRAMPED = cramped(HOST)
ODD_SIZES = {
    paged_attention: (3, 53, 3, 5, 19, 7),
    mixture_of_experts: (37, 29, 43, 11),
    flash_attention: (3, 131, 21),
}


def name_of(thing):
    return getattr(thing, "__name__", None) or getattr(thing, "name", None)


def inputs(program, seed=0):
    return CASES[program][0](np.random.default_rng(seed), *ODD_SIZES[program])


def matrices(rows=37, columns=19):
    return list(np.random.default_rng(0).standard_normal((2, rows, columns), np.float32))


def check(fast, make_arguments):
    ours, theirs = make_arguments(), make_arguments()
    assert_close(outputs(fast(*ours), ours), outputs(fast.__wrapped__(*theirs), theirs))


def statements(program, kind):
    return [s for s in walk(program._compiled.levels["tile"].body) if isinstance(s, kind)]


def user_loops(program):
    return [loop for loop in statements(program, Loop) if loop.location]


def line_with(text, function):
    lines, first = inspect.getsourcelines(function)
    number = max(number for number, line in enumerate(lines, first) if text in line)
    return re.escape(f"{__file__}:{number}:")


@pytest.mark.parametrize("program", ODD_SIZES, ids=name_of)
@pytest.mark.parametrize("machine", MACHINES, ids=name_of)
def test_odd_sizes_equal_numpy(program, machine):
    assert_equals_numpy(program, lambda: inputs(program), target=machine)


@pytest.mark.parametrize("program", ODD_SIZES, ids=name_of)
def test_new_lengths_and_routing_cost_no_compilation_and_no_python(program):
    fast = tw.jit(program)
    for seed in range(4):
        check(fast, lambda seed=seed: inputs(program, seed))
    assert fast.compilations == 1
    arguments, events = inputs(program, 4), []
    sys.setprofile(lambda frame, event, _: events.append(event))
    fast(*arguments)
    sys.setprofile(None)
    assert "call" not in events


def test_a_sequence_may_be_empty_and_an_expert_idle():
    *pages, _ = inputs(paged_attention)
    check(tw.jit(paged_attention), lambda: [*pages, np.array([0, 56, 1], np.int32)])
    x, *weights = inputs(mixture_of_experts)
    check(tw.jit(mixture_of_experts), lambda: [np.tile(x[0], (len(x), 1)), *weights])


def test_a_long_recurrence_needs_no_more_code_or_memory_than_a_short_one():
    def recurrence(x, w):
        h = np.zeros(len(w), np.float32)
        for step in range(len(x)):
            h = np.tanh(w @ h * 0.1 + x[step])
        return h

    short, long = (
        assert_equals_numpy(recurrence, lambda n=n: [matrices(n)[0], matrices(19)[0]], dynamic=False)
        for n in (10, 10_000)
    )
    assert len(long.source()) == pytest.approx(len(short.source()), rel=0.02)
    few, many = (program._compiled.levels["execute"] for program in (short, long))
    assert many.workspace_bytes == few.workspace_bytes
    assert not allocated_by(many.body)


def scatter_in_order(cache, rows, places):
    for i in range(len(places)):
        cache[places[i]] = rows[i]


def scatter_in_parallel(cache, rows, places):
    for i in tw.parallel(len(places)):
        cache[places[i]] = rows[i]


def scatter_at_once(cache, rows, places):
    cache[places] = rows


SCATTERS = [scatter_in_order, scatter_in_parallel, scatter_at_once]


@pytest.mark.parametrize("scatter", SCATTERS, ids=name_of)
@pytest.mark.parametrize("machine", [HOST, CRAMPED], ids=name_of)
@pytest.mark.parametrize("bad", [40, -41, 1 << 61])
def test_an_index_out_of_range_names_its_line_and_is_not_written(scatter, machine, bad):
    fast, memory, rows = tw.jit(scatter, target=machine), np.zeros((60, 19), np.float32), matrices(20)[0]
    places = np.arange(20)
    places[11] = bad
    with pytest.raises(IndexError, match=line_with("places", scatter)):
        fast(memory[10:50], rows, places)
    # NumPy stops at the bad index, or checks them all first. Parallel runs have no order.
    may_change = {scatter_in_order: range(11), scatter_in_parallel: places, scatter_at_once: ()}[scatter]
    assert set(np.flatnonzero(memory.any(1)) - 10) <= set(may_change) - {bad}
    check(fast, lambda: [np.zeros((40, 19), np.float32), rows, np.arange(20)])


def step_through(x, step):
    for i in range(0, len(x), step[0]):
        x[i] = 2


def slice_by(x, step):
    x[:: step[0]] = 2


@pytest.mark.parametrize("function", [step_through, slice_by], ids=name_of)
def test_a_zero_step_names_its_line_and_writes_nothing(function):
    fast, x = tw.jit(function), np.zeros(20)
    with pytest.raises(ValueError, match=line_with("step", function)):
        fast(x, np.array([0]))
    assert not x.any()
    for step in (3, -3, 50):
        check(fast, lambda step=step: [np.zeros(20), np.array([step])])


@pytest.mark.parametrize("scatter", SCATTERS, ids=name_of)
def test_an_update_of_a_large_cache_touches_only_its_rows(scatter):
    def make():
        return [np.zeros((20_000, 19), np.float32), matrices(12)[0], np.arange(12) * 1601]

    stages = assignments(statements(assert_equals_numpy(scatter, make), Kernel))
    assert all(np.prod([variable.size for variable in stage.variables]) <= 12 * 19 for stage in stages)


def test_a_size_that_wraps_round_is_refused():
    def mark(sizes):
        board = np.zeros((sizes[0], sizes[0]), np.float32)
        board[sizes[1], sizes[1]] = 1
        return board

    fast = tw.jit(mark)
    with pytest.raises(MemoryError):
        fast(np.array([1 << 32, 5]))
    check(fast, lambda: [np.array([7, 5])])


def own_rows(x, y):
    for i in range(len(x)):
        y[i] = np.exp(x[i]) / np.exp(x[i]).sum()


def own_rows_backwards(x, y):
    for i in range(len(x) - 1, 0, -2):
        y[i] = np.cumsum(y[i - 1])


def windows_apart(x, y):
    for i in range(len(x) // 3):
        y[3 * i : 3 * i + 3] += x[i]


def windows_that_overlap(x, y):
    for i in range(len(x) // 3):
        y[3 * i : 3 * i + 4] += x[i]


def the_row_before(x, y):
    for i in range(1, len(x)):
        y[i] = y[i - 1] * 0.5 + x[i]


def the_mirrored_row(x, y):
    for i in range(len(x)):
        y[i] += y[len(x) - 1 - i]


def rows_by_value(x, y):
    for i in range(len(x)):
        y[x[i].argmax()] += x[i]


def carried_despite_a_promise(x, y):
    total = np.zeros_like(x[0])
    for i in tw.parallel(len(x)):
        total = total + x[i]
        y[i] = total


PARALLEL = [own_rows, own_rows_backwards, windows_apart]
SEQUENTIAL = [
    windows_that_overlap,
    the_row_before,
    the_mirrored_row,
    rows_by_value,
    carried_despite_a_promise,
]


@pytest.mark.parametrize("function", PARALLEL + SEQUENTIAL, ids=name_of)
def test_only_loops_without_conflicts_become_grids(function):
    program = assert_equals_numpy(function, matrices, target=CRAMPED)
    assert bool(user_loops(program)) == (function in SEQUENTIAL)


def test_the_users_word_makes_a_grid():
    def make():
        return [*matrices(), np.arange(37)[::-1].copy()]

    assert not user_loops(assert_equals_numpy(scatter_in_parallel, make, target=CRAMPED))


def first_and_last(x, y):
    for i in range(len(x)):
        if i == 0:
            y[0] = 1
        y[0] = y[0] * 0.5 + x[i]
        if i == len(x) - 1:
            y[0] -= 3


def empty_at_first(x, y):
    total = np.zeros((x.shape[1], x.shape[1]), np.float32)
    for i in range(len(x)):
        if i > 0:
            total = total * 0.5
        total = total + x[:i].T @ y[:i] + x[:i].sum(0)
    return total


def unrolled(x, y):
    total = np.float32(1)
    for i in range(len(x) - 2):
        total = total * 0.5 + x[i, 0]
    return total


def growing(x, y):
    kept = np.zeros(0, np.float32)
    for i in range(len(x)):
        kept = np.concatenate([x[i][x[i] > 0], kept[::-1]])
    return kept


def through_an_empty_selection(x, y):
    none = x[x[:, 0] > 100]
    return none.T @ none, none @ y.T, none.sum(0), none.prod()


@pytest.mark.parametrize(
    "function", [first_and_last, empty_at_first, unrolled, growing, through_an_empty_selection], ids=name_of
)
def test_a_symbolic_program_runs_at_any_size(function):
    fast = tw.jit(function, dynamic=True, target=CRAMPED)
    for rows in (37, 0, 1, 2, 3, 5, 8, 9, 101):
        check(fast, lambda rows=rows: matrices(rows))
    assert fast.compilations <= 2


def test_peeling_leaves_no_branch_in_the_loop():
    (loop,) = user_loops(assert_equals_numpy(first_and_last, matrices))
    assert loop.stop == 35
    assert not any(isinstance(statement, If) for statement in walk(loop.body))


def test_a_scalar_loop_is_unrolled_by_several_factors():
    loops = user_loops(assert_equals_numpy(unrolled, matrices))
    assert [loop.stop for loop in loops] == [8, 1, 1]


@pytest.mark.parametrize("ends", [np.s_[:3], np.s_[-3:], np.s_[:-4:-1]], ids=str)
def test_a_sliced_sort_is_a_top_k_that_keeps_ties_in_order(ends):
    program = assert_equals_numpy(
        lambda x: np.argsort(x, kind="stable")[:, ends], lambda: [matrices(5, 301)[0].round()]
    )
    sorts = [stage for stage in assignments(statements(program, Kernel)) if stage.kind == "sort"]
    assert {stage.over[0].size for stage in sorts} == {3}
