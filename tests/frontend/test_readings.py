"""Clocks, files, and the methods of the user's own numbers and strings."""

import bz2
import mmap
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from frontend.following import X, follows, module, setting

import tilewright as tw

PRELUDE = """
import datetime, logging, time
from time import perf_counter as now
log, spent = [], 0.0
"""


def program(statements):
    return module(f"{PRELUDE}\ndef f(x):\n global spent\n " + statements.replace("; ", "\n "))


@pytest.mark.parametrize(
    "statements",
    [
        "return x + time.time_ns() % 10**9",
        "t = now(); u = t * 2; print(t); return x + np.float64(u)",
        "times = []; times.append(now()); return x + np.float64(times[0])",
        "a, b = 1, now(); return x + np.float64(b)",
        "return x + datetime.datetime.now().microsecond",
    ],
)
def test_a_clock_that_is_used_is_read_by_every_call(statements):
    fast = tw.jit(program(statements).f)
    assert fast(X)[0] != fast(X)[0]
    with pytest.raises(tw.CompileError, match=r"f computes with what \w+\(\) gives.* pass the result in"):
        fast.compile(X)


@pytest.mark.parametrize(
    "value", ["np.load(folder / 'w.npy')", "float((folder / 'w').read_text())", "read(folder / 'w')"]
)
def test_a_file_that_is_used_is_read_by_every_call(tmp_path, value):
    def write(number):
        np.save(tmp_path / "w.npy", X + number)
        (tmp_path / "w").write_text(str(number))

    m = module(f"def read(p):\n with open(p) as f:\n  return float(f.read())\ndef f(x): return x * {value}")
    m.folder, fast = tmp_path, tw.jit(m.f)
    for number in (1, 2):
        write(number)
        np.testing.assert_array_equal(fast(X), m.f(X))


@pytest.mark.parametrize(
    "value",
    [
        "int(bz2.open(path).read())",
        "os.lstat(path).st_size",
        "path.lstat().st_size",
        "len(np.memmap(path))",
        "database.execute('pragma user_version').fetchone()[0]",
        "shared[0]",
    ],
)
def test_any_library_that_may_look_at_the_world_is_asked_by_every_call(tmp_path, value):
    m = module(f"import bz2, os\ndef f(x): return x * {value}")
    m.path, m.database, m.shared = tmp_path / "number", sqlite3.connect(":memory:"), mmap.mmap(-1, 1)

    def write(number):
        m.path.write_bytes(bz2.compress(str(number**9).encode()))
        m.database.execute(f"pragma user_version = {number}")
        m.shared[0] = number

    write(1)
    with closing(m.database):
        follows(m.f, lambda: write(7))


@pytest.mark.parametrize("maker", ["Random", "SystemRandom"])
def test_a_generator_without_a_seed_is_refused(maker):
    with pytest.raises(tw.CompileError, match="random numbers"):
        tw.jit(module(f"import random\ndef f(x): return x * random.{maker}().random()").f)(X)


@pytest.mark.parametrize(
    "statements",
    [
        "import os, re; time.sleep(0); x = x * len(re.sub('a', '', os.path.join('a', 'b')))",
        "t = now(); x = x * 2; took = now() - t; print(\n f'{took:.3f}'\n)",
        "t = time.time(); logging.info('%s at %s', time.time() - t, datetime.datetime.now())",
        "t = now(); if now() - t > 5:;  print('slow')",
        "t = now(); log.append(now() - t); spent += now() - t",
        "with open(path, 'a') as file:;  file.write(str(time.time()))",
    ],
)
def test_timing_and_logging_cost_no_compilations(tmp_path, statements):
    m = program(f"{statements}; return x + 1")
    m.path, fast = tmp_path / "log", tw.jit(m.f)
    for _ in range(3):
        fast(X)
    assert fast.compilations == 1


def test_a_traced_loop_cannot_use_the_clock():
    def stamped(x, n):
        for _ in range(n[0]):
            x = x + time.time()
        return x

    with pytest.raises(tw.CompileError, match=r"computing with time\(\)"):
        tw.jit(stamped)(X, np.array([3]))


@pytest.mark.parametrize(("base", "value"), [("int", "3"), ("float", "1.5"), ("str", "'abc'")])
def test_methods_of_the_users_numbers_and_strings_are_followed(base, value):
    m = module(f"""
K = 2
class Own({base}):
    def scaled(self, x):
        return x * K * (len(self) if isinstance(self, str) else self)
outer = Own({value})
outer.extra = 1
def f(x): return outer.scaled(x) + outer.extra + (len('a' + outer) if isinstance(outer, str) else 0.5 + outer)
def g(x): return Own({value}).scaled(x)
""")
    follows(m.f, setting(m, "K", 3), setting(m.outer, "extra", 5))
    follows(m.g, setting(m, "K", 4))
