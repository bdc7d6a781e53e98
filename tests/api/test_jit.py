"""The jitted object, programs, and life in a process."""

import concurrent.futures
import copy
import gc
import importlib.metadata
import inspect
import pickle
import subprocess
import sys
import textwrap
import weakref

import numpy as np
import pytest

import tilewright as tw
from tilewright import jitted
from tilewright.cpu import machines

X = np.arange(8, dtype=np.float32)


def add(x, y):
    """Adds."""
    return x + y


def run_python(source):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(source)], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_the_version_is_the_packages():
    assert tw.__version__ == importlib.metadata.version("tilewright")


def test_importing_loads_no_compiler():
    run_python("import sys, tilewright; assert not {'llvmlite', 'torch'} & set(sys.modules)")


def test_a_program_without_bfloat16_never_imports_its_slow_library():
    run_python(
        "import sys, numpy as np, tilewright as tw; w = tw.constant(np.full((32, 32), 0.1, 'f4')); "
        "tw.jit(lambda x: np.nan_to_num(x @ w).astype(np.float16))(np.ones((4, 32), 'f4')); "
        "assert 'ml_dtypes' not in sys.modules"
    )


def test_it_looks_like_the_function():
    fast = tw.jit(add)
    assert (fast.__name__, fast.__doc__, fast.__wrapped__, fast.compilations) == ("add", "Adds.", add, 0)
    assert inspect.signature(fast) == inspect.signature(add)


def test_it_can_be_pickled_and_copied():
    fast = tw.jit(np.negative)
    fast(X)
    for other in (pickle.loads(pickle.dumps(fast)), copy.deepcopy(fast)):
        np.testing.assert_array_equal(other(X), -X)


@pytest.mark.parametrize("options", [{}, {"target": "cpu", "dynamic": False, "tile": 4, "precision": "fast"}])
def test_as_a_decorator_with_options(options):
    np.testing.assert_array_equal(tw.jit(**options)(add)(X, X), X + X)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"target": "tpu"}, tw.CompileError),
        ({"dynamic": "yes"}, ValueError),
        ({"tile": 0}, ValueError),
        ({"tile": (8, "a")}, ValueError),
        ({"precision": "low"}, ValueError),
    ],
)
def test_bad_options_are_refused_at_once(options, error):
    with pytest.raises(error, match=next(iter(options))):
        tw.jit(add, **options)


def test_as_a_method():
    class Scaler:
        def __init__(self, weight):
            self.weight = weight

        @tw.jit
        def apply(self, x):
            return x * self.weight

    for k in range(3):
        np.testing.assert_array_equal(Scaler(X + k).apply(X), X * (X + k))
    assert Scaler.apply.compilations == 1


def test_compile_runs_nothing_and_shares_its_program():
    @tw.jit
    def bump(x):
        x += 1

    x = X.copy()
    program = bump.compile(x)
    assert isinstance(program, tw.Program) and x[0] == 0
    assert program(x) is None and bump(x) is None
    assert (x[0], bump.compilations, bump.compile(x)) == (2, 1, program)


def test_a_program_shows_its_code():
    program = tw.jit(add).compile(X, X)
    assert "add" in program.ir("tensor")
    assert "define" in program.source()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X,), "it takes 2 positional arguments"),
        ((X, 1), "y must be of type ndarray"),
        ((X[:4], X), r"x must be an aligned float32 array of shape \(8,\)"),
    ],
)
def test_a_program_says_why_a_call_does_not_fit(args, message):
    with pytest.raises(TypeError, match=message):
        tw.jit(add).compile(X, X)(*args)


def test_code_for_another_machine_compiles_but_does_not_run():
    other = machines.AVX2 if machines.host().name == "neon" else machines.NEON
    fast = tw.jit(add, target=other)
    assert "define" in fast.compile(X, X).source()
    with pytest.raises(tw.CompileError, match="can't run"):
        fast(X, X)


def test_a_warm_call_runs_no_python():
    weights = {"w": X}
    fast = tw.jit(lambda x, k: {"sum": (add(x, weights["w"]) * k).sum(), "large": [np.ones((64, 64)) * k]})
    fast(X, k=2.0)
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    fast(X, k=3.0)
    sys.setprofile(None)
    assert "call" not in events


def test_only_the_latest_programs_are_kept(monkeypatch):
    monkeypatch.setattr(jitted, "MOST_PROGRAMS", 2)
    fast = tw.jit(lambda x, n: x + n, dynamic=False)
    assert [fast(X, n)[0] for n in (1, 2, 3, 2, 1)] == [1, 2, 3, 2, 1]
    assert fast.compilations == 4


def test_nothing_outlives_its_use():
    fast, x = tw.jit(lambda x: x + 1), X.copy()
    fast(x)
    argument, program = weakref.ref(x), weakref.ref(fast.compile(x))
    del x
    gc.collect()
    assert argument() is None
    del fast
    gc.collect()
    assert program() is None


def test_many_threads_share_one_function():
    fast = tw.jit(add)

    def work(number):
        x = np.full(2000 + number % 2, number)
        return all((fast(x, x) == 2 * number).all() for _ in range(50))

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(16)))
    assert fast.compilations == 2


def test_fork_and_exit_while_a_thread_is_calling():
    run_python("""
        import os, threading, warnings, numpy as np, tilewright as tw
        warnings.simplefilter("ignore", DeprecationWarning)
        fast, x = tw.jit(lambda x: x + 1), np.ones(1 << 19)
        fast(x)

        def forever():
            while True:
                fast(x)

        threading.Thread(target=forever, daemon=True).start()
        if os.fork() == 0:
            os._exit(0 if fast(x)[-1] == fast(x[:3])[-1] == 2 else 1)
        assert os.wait()[1] == 0
    """)
