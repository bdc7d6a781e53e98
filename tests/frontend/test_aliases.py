"""Two names that are one object only on some paths, or for some sizes: right, or refused."""

import numpy as np
import pytest

import tilewright as tw
from tests.frontend.oracle import assert_same
from tests.frontend.test_control_flow import X, cases, compare, function_of, outcome

REFUSED = """
    # the chosen list is changed
    a, b = [x[0]], [x[1]]
    chosen = a if n[0] else b
    chosen.append(x[2])
    len(a), len(b)

    # the original dict is changed
    a, b = {'w': x[0]}, {'w': x[1]}
    if n[0]:
        b = a
    a['w'] = x[2]
    b['w'] + 0

    # two names for a new list
    a, b = [x[0]], [x[1]]
    if n[0]:
        a = b = [x[2]]
    a[0] = x[3]
    b[0] + 0

    # a list of the caller's, inside a tuple
    def change(pair):
        if n[0]:
            pair = ([x[1]], 1)
        pair[0][0] = x[2]
    a = [x[0]]
    change((a, 0))
    a[0] + 0

    # lists swapped in a loop
    a = first = [x[0]]
    b = [x[1]]
    for _ in range(n[0]):
        a, b = b, a
    a[0] = x[2]
    first[0] + 0

    # a scalar or a 0-d array is updated
    a = np.zeros((), np.float32)
    s = a if n[0] else x[0, 0]
    s += 1
    a + 0

    # its second name is read
    s = t = np.zeros((), np.float32) if n[0] else x[0, 0]
    s += 1
    t + 0

    # the array that it may be is updated
    a = np.zeros((), np.float32)
    s = a if n[0] else x[0, 0]
    a += 1
    s + 0

    # a number or a 0-d array is updated
    s = t = np.zeros(()) if n[0] else 1.0
    s += 1
    t + 0

    # a view for one row only
    flat = x[: n[0]].T.ravel()
    flat += 1
    x
"""

KEPT = """
    # a list with no other name
    a = [x[0]]
    if n[0]:
        a = [x[1]]
    a.append(x[2])
    sum(a)

    # lists that are only read, or are copied
    a, b = [x[0]], [x[1]]
    read = a if n[0] else b
    c, d = [x[0]], [x[1]]
    changed = list(c) if n[0] else list(d)
    changed.append(x[2])
    sum(read + changed + c)

    # a scalar or a 0-d array with no other name
    s = np.zeros((), np.float32)
    for i in range(n[0]):
        s += 1
        if x[i, 0] > 0:
            s = s * x[i, 1]
    s /= 2
    s + 0

    # a reshape that is never written
    x[: n[0]].T.ravel() * 2
"""


@pytest.mark.parametrize("snippet", cases(REFUSED))
def test_a_change_that_may_reach_another_name_is_refused(snippet):
    with pytest.raises(tw.CompileError, match=r"depends on .*(copy)"):
        tw.jit(function_of(snippet))(X.copy(), np.array([1]))


@pytest.mark.parametrize("snippet", cases(KEPT))
def test_changes_that_reach_no_other_name_work(snippet):
    compare(function_of(snippet))


@pytest.mark.parametrize("change", ["y += 1", "x += 1", "pass"])
@pytest.mark.parametrize(
    "view", ["x.T.ravel()", "x.T.reshape(-1)", "np.ascontiguousarray(x.T)", "x[:, :3].reshape(-1)"]
)
def test_a_copy_that_is_a_view_for_some_sizes(view, change):
    function = function_of(f"y = {view}\n{change}\ny + 0")
    compiled = tw.jit(function, dynamic=True)
    for rows, columns in ((3, 4), (5, 4), (1, 4), (4, 1), (2, 3), (6, 4)):
        x = X[:rows, :columns].copy()
        assert_same(outcome(compiled, x, None), outcome(function, x, None))
    assert compiled.compilations <= (2 if change == "pass" else 4)
