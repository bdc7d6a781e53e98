"""What can't be compiled, and what NumPy would reject, names the user's line."""

import numpy as np
import pytest
from frontend.oracle import ARGUMENTS, run_compiled, run_plainly, snippets

import tilewright as tw
from tilewright.frontend.recording import Recording
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32, F64

REFUSED = {
    "np.unique(m, axis=0)": "whole slices",
    "np.unwrap(v)": "np.unwrap isn't supported",
    "range(9)[rows[0]]": "Python int",
    "math.gamma(v[0])": "in place of math's",
    "v.tolist()": "Keep it an array",
    "np.linalg.inv(sq)": "np.linalg.inv isn't supported",
    "np.linalg.norm(sq, 2)": "singular values",
    "special.gamma(v)": "gamma isn't supported",
    "np.add.reduceat(v, [0, 2])": "np.add.reduceat",
    "np.pad(v, 1, 'mean')": "no mode 'mean'",
    "np.pad(v, 1, 'reflect', reflect_type='odd')": "'reflect_type' isn't supported",
    "np.matmul(m, w, axes=[(0, 1)] * 3)": "'axes' isn't supported",
    "v * 1j": "complex",
    "v.view(np.int32)": "astype",
    "np.random.rand(5) + v": "pass them in",
    "np.random.default_rng().normal(size=5) + v": "pass them in",
    "np.add(v, 1, out=np.mgrid[0:5.0])": "np.array",
    "np.place(np.zeros(2), [True, False], 1)": "in place",
}

REJECTED_BY_NUMPY = """
    m + w
    m @ m
    v @ 2
    x @ x[:2].mT
    np.dot(m, m)
    np.einsum('ij,jk', m, m)
    np.einsum('ij->k', m)
    np.einsum('i', m)
    m.reshape(3, -1)
    m.T.reshape(-1, copy=False)
    m.sum(2)
    m.sum((0, 0))
    m.transpose(0)
    m.squeeze(0)
    np.concatenate([m, w])
    np.stack([m, v])
    np.split(v, 2)
    nothing.max(0)
    nothing.argmin()
    m.max(where=mask)
    m[4]
    m[0, 0, 0]
    m[[0, 7]]
    m[np.arange(5)]
    m[0.5]
    m[v]
    m[[0, 1], [0, 1, 2]]
    m[[True, False]]
    nothing[rows]
    m[::0]
    m[0] = w[0]
    v += m
    i32 += 0.5
    i8 + 1000
    u8[0] = -1
    i32 ** (-1)
    m & m
    -mask
    np.broadcast_to(v, (2, 5))[0] = 1
    sq.diagonal()[0] = 1
    scalar[...] = 1
    m.astype(int, casting='safe')
    np.zeros(-1)
    len(point)
    m.no_such_thing
    1 / (number - 0.75)
"""

FAILING_AT_RUN_TIME = """
    v[rows + 3]
    v[rows - 5]
    m[rows[0] + 2]
    m[rows * 2] = 0
    unused = v[rows * 9]
    np.take_along_axis(m, columns + 1, 1)
    np.add.at(v, rows * 3, 1)
    i32 ** i32
    np.nanargmax(gaps[0, 1:2])
    np.average(v, weights=v * 0)
"""


def numpys_error(snippet):
    with pytest.raises(Exception) as caught:
        run_plainly(snippet)
    return next(kind for kind in caught.type.__mro__ if not kind.__name__.lstrip("_").startswith("UFunc"))


@pytest.mark.parametrize(("snippet", "advice"), REFUSED.items())
def test_refusal_gives_the_line_and_a_way_out(snippet, advice):
    with pytest.raises(tw.CompileError, match=r"snippet\d+\.py:\d") as caught:
        run_compiled(snippet)
    assert advice in str(caught.value)


@pytest.mark.parametrize("snippet", snippets(REJECTED_BY_NUMPY))
def test_numpys_errors_keep_their_type(snippet):
    with pytest.raises(numpys_error(snippet), match=r"snippet\d+\.py:2: ") as caught:
        run_compiled(snippet)
    assert isinstance(caught.value, tw.CompileError)
    assert str(caught.value).endswith(snippet)


@pytest.mark.parametrize("snippet", snippets(FAILING_AT_RUN_TIME))
def test_values_are_checked_when_the_program_runs(snippet):
    with pytest.raises(numpys_error(snippet), match=r"snippet\d+\.py:2"):
        run_compiled(snippet)


def test_python_float_division_is_checked_in_later_calls():
    scaled = tw.jit(lambda v, temperature: v * (1 / temperature))
    scaled(ARGUMENTS["v"], 2.0)
    with pytest.raises(ZeroDivisionError):
        scaled(ARGUMENTS["v"], 0.0)


def test_an_escaped_tracer_says_so():
    with Recording("leaky") as recording:
        escaped = recording.array(Buffer("x", "argument", F32, (3,))) * 2
    for use in (lambda: escaped + 1, lambda: np.asarray(escaped), lambda: escaped.fill(0)):
        with pytest.raises(tw.CompileError, match="escaped"):
            use()


def test_a_float_is_pinned_only_when_python_needs_its_value():
    pins = []
    with Recording("scale") as recording:
        number = recording.number(Buffer("s", "argument", F64, ()), 4.0, lambda: pins.append("s"))
        derived = (1 - number) / 2
        np.exp(derived)
        assert not pins
        assert float(derived) == -1.5
        assert pins


def test_every_node_has_the_users_line():
    with Recording("lines") as recording:
        x = recording.array(Buffer("x", "argument", F32, (3, 4)))
        y = np.linalg.norm(x.T[1:], axis=0) + x.var(1)
        graph, _ = recording.finish([y])
    (location,) = {node.location for node in graph.nodes()[1:]}
    assert "np.linalg.norm" in location.describe("")
