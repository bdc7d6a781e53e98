"""A function that changes a Python value and computes with it acts as it does undecorated."""

import numpy as np
import pytest
from frontend.following import X, module

import tilewright as tw
from tilewright import jitted

PRELUDE = """
n, rate, table, log, stack = 0, 1.0, {"t": 0}, [], [5, 4, 3, 2, 1]
class State:
    t, is_first = 0, True
state = State()
def make():
    k = 0
    def step():
        nonlocal k
        k += 1
        return k
    return step
step = make()
"""


def program(statements):
    return module(f"{PRELUDE}\ndef f(x):\n global n, rate\n " + statements.replace("; ", "\n "))


@pytest.mark.parametrize(
    "statements",
    [
        "n += 1; return x * n",
        "n += 1;return x * n",
        "y = x * n; n += 1; return y",
        "n += 1; return x + (n % 3 == 0)",
        "rate *= 0.5; return x * rate",
        "state.t += 1; return x / (1 - 0.9**state.t)",
        "State.t += 1; return x * state.t",
        "state.last = state.t; state.t += 1; return x * state.last",
        "table['t'] += 1; return x * table['t']",
        "log.append(1); return x * len(log)",
        "log.append(len(log)); return x * log[-1]",
        "return x * stack.pop()",
        "return x * step()",
        "y = x * state.is_first; state.is_first = False; return y",
    ],
)
def test_state_advances_with_every_call(statements):
    fast, plain = tw.jit(program(statements).f), program(statements).f
    for _ in range(4):
        np.testing.assert_allclose(fast(X), plain(X), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "statements",
    [
        "n += 1",
        "n = n + 1; print('trace', n)",
        "state.t = state.t + 1",
        "table['u'] = table.get('u', 0) + 1",
        "log.append(x.shape)",
        "state.t = 5; x = x * state.t",
    ],
)
def test_bookkeeping_costs_no_compilations(statements):
    fast = tw.jit(program(f"{statements}; return x + 1").f)
    for _ in range(3):
        fast(X)
    assert fast.compilations == 1


def test_what_is_set_up_on_first_use_settles_and_is_guarded():
    m = program("table.setdefault('k', 2); return x * table['k']")
    fast = tw.jit(m.f)
    assert [fast(X)[1] for _ in range(4)] == [2] * 4
    assert fast.compilations <= 2
    m.table["k"] = 3
    assert fast(X)[1] == 3


def test_compiling_on_every_call_is_warned_of(monkeypatch):
    monkeypatch.setattr(jitted, "CALLS_TO_SETTLE", 2)
    fast = tw.jit(program("state.t += 1; return x * state.t").f)
    fast(X)
    with pytest.warns(RuntimeWarning, match=r"f changes state\.t and also computes with it"):
        fast(X)


def test_a_program_cannot_hold_state():
    with pytest.raises(tw.CompileError, match=r"f changes n .* keep it in an array"):
        tw.jit(program("n += 1; return x * n").f).compile(X)
