"""What collectives mean, and that compiling keeps it, on simulated ranks."""

import copy

import numpy as np
import pytest

import tilewright as tw
from tests.programs.comparing import assert_close, outputs
from tests.ranks import programs, random_programs
from tests.ranks.meanings import check_meanings
from tests.ranks.programs import PROGRAMS, cutting_small_blocks
from tilewright.errors import InvalidIRError
from tilewright.ir import serial, verifier
from tilewright.ir.collectives import Finish, Start, transfers_in
from tilewright.ir.evaluator import evaluate
from tilewright.ir.levels import Wave
from tilewright.passes.stages.overlap import MOST_IN_FLIGHT
from tilewright.transport.messages import PIECES, pieces
from tilewright.transport.simulated import SimulatedRank

run = tw.Cluster().run
X = np.ones((4, 4), np.float32)


@pytest.fixture(autouse=True)
def small_pieces():
    with cutting_small_blocks():
        yield


def outcomes(functions, arguments):
    """Each rank's results, and its arguments afterwards."""
    calls = [(f, copy.deepcopy(own)) for f, own in zip(functions, arguments, strict=True)]
    return run(lambda function, own: outputs(function(*own), own), calls)


def check(program, *functions, seed=0):
    arguments = [PROGRAMS[program](rank, len(functions), seed) for rank in range(len(functions))]
    expected = outcomes([program] * len(functions), arguments)
    for pair in zip(outcomes(functions, arguments), expected, strict=True):
        assert_close(*pair)


def levels(function, *arguments, **options):
    return run(tw.jit(function, **options).compile, [arguments] * 2)[0]._compiled.levels


def steps(function, *arguments, **options):
    """The execute level, as a letter for each start, finish and wave."""
    letters = {Start: "S", Finish: "F", Wave: "w"}
    return "".join(letters.get(type(s), "") for s in levels(function, *arguments, **options)["execute"].body)


@pytest.mark.parametrize("ranks", [1, 3])
def test_undecorated_they_equal_numpy_on_all_the_ranks_arrays(ranks):
    run(check_meanings, [(rank, ranks) for rank in range(ranks)])


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_ranks_agree_however_each_is_compiled(program):
    functions = tw.jit(program), tw.jit(program, dynamic=True, tile=8), program
    for seed in range(2):
        check(program, *functions, seed=seed)
    assert functions[0].compilations == functions[1].compilations == 1


@pytest.mark.parametrize(
    "program", [programs.each_kind, programs.splits_from_values, programs.product_then_sum]
)
def test_the_npu_simulator_gives_the_same_values(program):
    check(program, tw.jit(program, target="ascend-910b"), program)


@pytest.mark.parametrize("program", [programs.in_a_loop, programs.product_then_sum])
def test_every_level_survives_json_and_runs_in_the_evaluator(program):
    for level in levels(program, *PROGRAMS[program](0, 2)).values():
        loaded = serial.from_json(serial.to_json(level))
        check(program, lambda *arrays: tuple(evaluate(loaded, arrays)), program)  # noqa: B023


def test_independent_work_runs_between_the_start_and_the_finish():
    def before(x):
        other = np.sort(x)
        return tw.all_reduce(x) * 2, other

    def after(x):
        return tw.all_reduce(x) * 2, np.sort(x)

    assert steps(before, X) == steps(after, X) == "wSwFw"


def test_no_start_passes_a_check():
    def checked_first(x, places):
        picked = x[places]
        return tw.all_reduce(x), picked

    assert steps(checked_first, X, np.arange(2)).startswith("wS")
    with pytest.raises(IndexError):
        run(tw.jit(checked_first), [(X, np.array([0, 9]))])

    def carry_on(function, place):
        with pytest.raises(IndexError):
            function(X, np.array([0, place]))
        return tw.all_gather([place])

    assert run(carry_on, [(tw.jit(checked_first), 8), (checked_first, 9)])[0].tolist() == [8, 9]


def test_a_call_that_fails_awaits_what_it_has_in_flight(monkeypatch):
    monkeypatch.setattr(SimulatedRank, "agree", lambda *_: None)  # As when real ranks expect a message.

    @tw.jit
    def fails_meanwhile(x, places):
        return tw.all_reduce(x), x[places]

    def rank(places):
        with pytest.raises(IndexError):
            fails_meanwhile(X, places)
        order.append("failed")

    def late(_):
        order.append("started")
        return tw.all_reduce(X)

    order = []
    _, total = run(lambda f, x: f(x), [(rank, np.array([0, 9])), (late, None)])
    assert order == ["started", "failed"] and (total == 2).all()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_product_is_cut_so_that_each_piece_travels_during_the_next(dynamic):
    program = programs.product_then_sum
    assert steps(program, *PROGRAMS[program](0, 2), dynamic=dynamic).startswith("wS" * PIECES + "F")


def test_a_product_that_is_needed_whole_is_computed_once():
    def twice(x):
        return (product := x @ x.T), tw.all_reduce(product)

    assert steps(twice, np.ones((70, 8), np.float32)).count("S") == 1


def test_pieces_cover_any_block():
    for rows in range(300):
        cut = pieces(rows, 16)
        assert [row for first, length in cut for row in range(first, first + length)] == [*range(rows)]
        assert all(length for _, length in cut) == (rows >= 64)


def test_only_so_many_are_in_flight():
    order = steps(lambda *arrays: [tw.all_reduce(x) for x in arrays], *np.ones((20, 3)))
    assert max(np.cumsum([{"S": 1, "F": -1}.get(step, 0) for step in order])) == MOST_IN_FLIGHT


def test_another_number_of_ranks_gets_another_program():
    fast = tw.jit(tw.all_gather)
    assert [run(fast, [(X,)] * ranks)[0].shape for ranks in (2, 3, 2)] == [(8, 4), (12, 4), (8, 4)]
    assert fast.compilations == 2


def test_the_verifier_wants_each_start_finished():
    program = levels(lambda x: tw.all_gather(x), X)["block"]
    start, finish = transfers_in(program.body)
    for missing, message in ((start, "nothing has started"), (finish, "nothing finishes|still using")):
        with pytest.raises(InvalidIRError, match=message):
            verifier.verify(
                type(program)(program.signature, tuple(s for s in program.body if s is not missing))
            )


@pytest.mark.parametrize("wrap", [tw.jit, lambda function: function], ids=["compiled", "undecorated"])
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: tw.all_reduce(x, "avg"), ValueError, "op must be one of"),
        (lambda x: tw.all_reduce(x > 0, "mean"), TypeError, "needs floats"),
        (lambda x: tw.all_gather(x, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: tw.reduce_scatter(x[:3]), ValueError, "multiple of the number of ranks"),
        (lambda x: tw.all_to_all(x, [4]), ValueError, "one split for each"),
        (lambda x: tw.all_to_all(x, x[0, :2]), TypeError, "must be integers"),
        (lambda x: tw.all_to_all(x, [5, -1]), ValueError, "can't be negative"),
        (lambda x: tw.all_to_all(x, x[0, :2].astype(int)), ValueError, "must add up"),
    ],
)
def test_bad_arguments_are_named(function, error, message, wrap):
    with pytest.raises(error, match=message):
        run(wrap(function), [(X,)] * 2)


def test_a_loop_that_tuning_may_change_is_refused():
    def by_tiles(x, size):
        for rows in tw.tiles(len(x), size):
            x[rows] = tw.all_reduce(x[rows])

    with pytest.raises(tw.CompileError, match=r"Give tw\.tiles a size"):
        run(tw.jit(by_tiles), [(X.copy(), None)])
    run(tw.jit(by_tiles), arguments := [(X.copy(), 3), (X.copy(), 3)])
    assert (arguments[0][0] == 2).all()


def test_without_a_process_group_the_error_says_how_to_make_one():
    for function in (tw.all_reduce, tw.jit(lambda x: tw.all_reduce(x))):
        with pytest.raises(RuntimeError, match="init_process_group"):
            function(X)


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_keep_their_order(seed, tmp_path):
    random_programs.check(seed, tmp_path)
