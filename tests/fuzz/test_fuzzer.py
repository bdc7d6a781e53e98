"""Random programs on the CPU, and proof that the fuzzer sees the faults that it looks for."""

import subprocess
import sys
from pathlib import Path
from signal import SIGSEGV

import pytest

import tilewright as tw
from tests.fuzz import checking, fences
from tests.fuzz.seeded import check_seed
from tests.fuzz.shrinking import shrunk

SCRIPT = """\
def arguments(draw):
    a1 = draw.array(0, [64, 40], 'float32', 'small', 'transposed')
    a2 = draw.array(1, [40, 64], 'float32')
    return [a1, a2]
def program(a1, a2):
    v3 = a1.cumsum(0)
    v4 = np.roll(v3 @ a2, 1) + 1
    return (v4,)
CALLS = [(0, 0)]
TARGET = 'cpu'
OPTIONS = {'memory': 'plain', 'dynamic': False}
"""


@pytest.mark.parametrize("seed", range(250))
def test_a_random_program_equals_numpy(seed):
    check_seed("cpu", seed)


@pytest.mark.parametrize("seed", [*range(12), 29, 43, 533, 568])
def test_random_control_flow_equals_numpy(seed):
    check_seed("cpu", seed, steers=True)


def test_a_wrong_value_is_found_and_shrunk(monkeypatch):
    def with_a_faulty_roll(function, *_, **__):
        def program(*arguments):
            return [value + ("roll" in function.__code__.co_names) for value in function(*arguments)]

        return program

    def fails(script):
        try:
            checking.check(script)
        except (AssertionError, checking.UnsoundError) as error:
            return "wrong values" in str(error)
        return False

    monkeypatch.setattr(tw, "jit", with_a_faulty_roll)
    small = shrunk(SCRIPT, fails)
    assert fails(small) and "cumsum" not in small and "@" not in small and "64" not in small


# Each halves the memory of one kind of buffer.
OVERRUNS = {
    "workspace or scratch": "Buffer.nbytes = property(lambda b: sym.most(b.span) * b.dtype.itemsize // 2)",
    "heap": "old = Context.allocate; Context.allocate = lambda self, b, size: old(self, b, size // 2)",
}


@pytest.mark.parametrize("kind", OVERRUNS)
def test_an_overrun_hits_a_guard_page(kind):
    script = SCRIPT.replace("plain", fences.LAYOUTS[-1]).replace("False", str(kind == "heap"))
    source = f"""
from tests.fuzz.checking import check
from tilewright.cpu.codegen.context import Context
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
check({script!r})
print("passed as it was", flush=True)
{OVERRUNS[kind]}
check({script.replace("40", "41")!r})
"""
    ended = subprocess.run([sys.executable, "-c", source], cwd=Path(__file__).parents[2], capture_output=True)
    assert (ended.stdout, ended.returncode) == (b"passed as it was\n", -SIGSEGV), ended.stderr
