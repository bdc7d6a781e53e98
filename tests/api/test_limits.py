"""Programs that are large or deep, on both sides of the limits in docs/limits.md."""

import copy
import gc
import runpy

import numpy as np
import pytest

import tilewright as tw
from benchmarks.graph_forms import FORMS
from tilewright.frontend import limits

X = np.arange(8.0)


@pytest.fixture
def written(tmp_path):
    """Makes the function `f(x, k)` of these lines, in a file."""

    def define(*lines):
        (tmp_path / "kernel.py").write_text("\n ".join(["import numpy as np\ndef f(x, k):", *lines]))
        return runpy.run_path(str(tmp_path / "kernel.py"))["f"]

    return define


def nested(header, depth):
    return [*(" " * level + header for level in range(depth)), " " * depth + "x = x + 1", "return x"]


def agrees(function, *args):
    np.testing.assert_allclose(tw.jit(function)(*args), function(*args))


@pytest.mark.parametrize("form", FORMS.values())
def test_the_forms_of_large_graphs_are_right(form):
    function, args = form(40)
    for ours, theirs in zip(tw.jit(function)(*copy.deepcopy(args)), function(*args), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_an_endless_unrolled_loop_is_refused_at_its_line(written, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 200)
    f = written("seen = []", "for i in range(10**12):", " seen.append(0); x = x + 1", "return x")
    with pytest.raises(tw.CompileError, match=r"kernel.py:5: tracing has taken 200 operations"):
        tw.jit(f)(X, None)
    agrees(written("for _ in (0,) * 150: x = x + 1", "return x"), X, None)


@pytest.mark.parametrize(("header", "depth"), [("for _ in range(k[0]):", 10), ("if x[1] > 0:", 20)])
def test_blocks_nest_to_the_limit_and_no_further(written, header, depth):
    agrees(written(*nested(header, depth)), X, np.array([1]))
    with pytest.raises(tw.CompileError, match=r"kernel.py:2: .* nest too deeply"):
        tw.jit(written(*nested(header, depth + 1)))(X, np.array([1]))


def test_pythons_deepest_nest_of_loops_is_unrolled(written):
    agrees(written(*nested("for _ in range(1):", 20)), X, None)


def test_recursion_works_to_the_limit_and_no_further():
    def descend(x, rest):
        return descend(x + 1, rest[1:]) if rest else x

    def endless(x):
        return endless(x)

    agrees(descend, X, "." * 100)
    # Earlier tests leave LLVM objects in cycles. Collected at the recursion limit, their `__del__` fails.
    gc.collect()
    with pytest.raises(tw.CompileError, match=r"(?s)nests too deeply.*return endless\(x\)"):
        tw.jit(endless)(X)


def test_numpys_highest_rank():
    x = np.arange(64.0).reshape(2, 2, 2, *[1] * 58, 2, 2, 2)
    agrees(lambda x: (x * 2 + x.T).sum((0, -2)), x)


@pytest.mark.parametrize("first", ["int(k[0])", "k[0]", "len(k)"])
def test_a_long_chain_of_remainders_never_overflows(written, first):
    f = written(f"s = {first}", "for _ in (0,) * 12: s = s * 48271 % 2147483647", "return s")
    fast = tw.jit(f, dynamic=True)
    for seed in (np.array([7, 7]), np.array([2**30] * 5)):
        assert fast(X, seed) == f(X, seed)


def test_the_workspace_of_a_selection_does_not_grow_with_the_threads(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "4")
    mask = np.random.default_rng(0).random(1 << 22) < 0.3
    program = tw.jit(np.flatnonzero).compile(mask)
    assert program.compiled.load(program.plan).workspace_bytes < 4.1 * mask.size
    assert np.array_equal(program(mask), np.flatnonzero(mask))


def outer_power(x):
    return x[:, None, None, None] * x[:, None, None] * x[:, None] * x


def test_symbolic_sizes_may_multiply_many_times():
    assert np.array_equal(tw.jit(outer_power, dynamic=True)(X), outer_power(X))
    agrees(lambda lengths: np.ones(tuple(lengths)).cumsum(0), np.full(5, 2, np.uint16))


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_array_whose_size_overflows_is_refused(dynamic):
    with pytest.raises(MemoryError, match="too big an array"):
        tw.jit(outer_power, dynamic=dynamic)(np.ones(2**16))
