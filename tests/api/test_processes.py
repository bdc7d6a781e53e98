"""What goes on around a compiled function: other threads, forks, interrupts and scarce resources."""

import concurrent.futures
import gc
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tilewright as tw
from tilewright.passes import pipeline

PRELUDE = """
    import atexit, itertools, os, resource, threading, warnings, numpy as np, psutil, tilewright as tw
    warnings.simplefilter("ignore", DeprecationWarning)
    x = np.random.default_rng(0).random((512, 1024), np.float32)
    def centred(x):
        return x - x.mean(-1, keepdims=True)
    fast = tw.jit(centred)
    def check(x):
        np.testing.assert_allclose(fast(x), centred(x), atol=1e-6)
    def leave_room(size):
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + size, -1))
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")


def run_quietly(script, threads=4):
    command = [sys.executable, "-c", textwrap.dedent(PRELUDE) + textwrap.dedent(script)]
    environment = os.environ | {"TILEWRIGHT_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_fork_and_exit_while_a_thread_is_compiling_with_more_threads_than_cores():
    script = """
        def compile_forever():
            for columns in itertools.count(2):
                tw.jit(centred)(x[:, :columns].copy())

        check(x)
        threading.Thread(target=compile_forever, daemon=True).start()
        atexit.register(check, x[:300])
        if os.fork() == 0:
            check(x[:200])
            os._exit(0)
        assert os.wait()[1] == 0
    """
    run_quietly(script, threads=min(8 * os.cpu_count(), 1024))


@on_linux
def test_running_out_of_memory_raises_and_later_calls_work():
    run_quietly("""
        import pytest
        programs = [
            lambda x: x[:, None] * x,
            lambda x: np.sort((x[:, None] * x).ravel())[5],
            lambda x: np.flatnonzero(x[:, None] * x),
        ]
        small, large = np.arange(9.0), np.ones(20000)
        compiled = [tw.jit(program, dynamic=True).compile(small) for program in programs]
        leave_room(500 << 20)
        for program, function in zip(compiled, programs):
            with pytest.raises(MemoryError, match="allocate|enough memory"):
                program(large)
            assert np.array_equal(program(small), function(small))
    """)


@on_linux
def test_a_call_needs_no_worker_to_start():
    run_quietly("""
        total = tw.jit(lambda x: x.max())
        total.compile(x)
        before = psutil.Process().num_threads()
        leave_room(4 << 20)  # Less than a thread's stack.
        assert total(x) == x.max()
        assert psutil.Process().num_threads() == before
    """)


def test_an_interrupted_compilation_leaves_nothing_behind(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    fast, thresholds = tw.jit(lambda x: x + np.ones(3)), gc.get_threshold()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "hoist", interrupt)
        fast(np.ones(3))
    assert gc.get_threshold() == thresholds
    assert list(fast(np.ones(3))) == [2, 2, 2]


def test_a_traced_array_cannot_go_to_another_thread():
    def function(x):
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            return threads.submit(np.exp, x).result()

    with pytest.raises(tw.CompileError, match="another thread"):
        tw.jit(function)(np.ones(3))


def test_a_traced_function_may_wait_for_a_thread_that_compiles():
    run_quietly("""
        import concurrent.futures, gc
        table = tw.jit(lambda n: np.arange(n) * 2.0)
        def function(x):
            with concurrent.futures.ThreadPoolExecutor(2) as threads:
                return x + sum(each.sum() for each in threads.map(table, [3, 4]))
        thresholds = gc.get_threshold()
        assert list(tw.jit(function)(np.ones(2))) == [19, 19]
        assert gc.get_threshold() == thresholds
    """)
