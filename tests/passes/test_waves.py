"""How a control program's calls are gathered into waves."""

import numpy as np
import pytest
import steered
from handmade import MACHINE
from steered import HERE, at, below, buffer, fill, plus

from tilewright.ir import expressions as ex
from tilewright.ir.evaluator import evaluate
from tilewright.ir.levels import Signature, TileProgram, Wave
from tilewright.ir.statements import Check, Let, Loop
from tilewright.ir.symbolic import Var
from tilewright.ir.verifier import verify
from tilewright.passes.tasks.schedule import schedule

X = buffer("x", "argument", 100)
A, B, C = (buffer(name, "workspace", 100) for name in "abc")
FAILURE = ex.Failure("ValueError", "too large", HERE)


def copy(target, source):
    return fill(target, lambda i: plus(at(source, i), 1))


def scheduled(*body):
    graph = schedule(steered.lowered(TileProgram(Signature("f", (X,), ()), body)), MACHINE)
    verify(graph)
    return graph


def outline(*body):
    """Each wave as the names that it writes, and other statements by their kinds."""
    return [
        "".join(launch.call.arguments[-1].name for launch in s.body) if isinstance(s, Wave) else type(s)
        for s in scheduled(*body).body
    ]


def test_a_value_of_an_argument_waits_for_nothing():
    assert outline(copy(A, X), Let(Var("v"), at(X, 0)), copy(B, X)) == [Let, "ab"]


def test_a_value_waits_only_for_its_producers():
    assert outline(copy(A, X), copy(C, X), copy(B, A), Let(Var("v"), at(B, 0))) == ["ab", Let, "c"]


def test_a_check_comes_after_the_writes_that_the_caller_can_see():
    body = copy(A, X), copy(B, X), copy(X, B), copy(C, B), Check(below(at(A, 0), 5), FAILURE)
    assert outline(*body) == ["abx", Check, "c"]
    assert outline(copy(A, X), Check(below(at(X, 0), 5), FAILURE)) == [Check, "a"]


def test_what_a_loop_touches_lives_all_through_it():
    loop = Loop(Var("step", 3), 0, 3, (copy(B, A), copy(C, B), copy(X, C)))
    assert len({offset for _, offset in scheduled(copy(A, X), loop).workspace}) == 3


@pytest.mark.parametrize("n", [0, 1, 150, 20_000])
def test_tasks_cut_at_run_time_give_the_same_values(n):
    x, steps = (arguments := steered.arguments_for(steered.task_graph(), n))[0]
    expected = x + 1 + sum(range(0, steps[0], 2))
    np.testing.assert_equal(evaluate(steered.task_graph(), *arguments), [expected[:10], expected])
