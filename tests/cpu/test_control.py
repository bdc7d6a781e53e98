"""Native control programs: run-time sizes, the heap, and Ctrl-C."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import steered
from handmade import MACHINE
from steered import HERE, at, below, buffer, fill, load, plus, run

from tilewright.cpu import machines, services
from tilewright.cpu.llvm import engine
from tilewright.cpu.runtime import linking
from tilewright.cpu.runtime.executable import control_units
from tilewright.cpu.services import heap
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.evaluator import evaluate
from tilewright.ir.formulas import ENDLESS
from tilewright.ir.levels import Kernel, Signature, TileProgram
from tilewright.ir.statements import Allocate, Assign, Check, If, Loop
from tilewright.ir.symbolic import Var
from tilewright.passes.tasks.schedule import schedule

PLACES = ["control", "task", "tasks"]


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", str(request.param))


@pytest.mark.parametrize(("n", "steps"), [(0, 3), (1, 0), (64, 1), (150, 7), (40_001, 4)])
def test_a_steered_program_equals_the_evaluator(n, steps, threads):
    program = steered.block_program()
    arguments, sizes = steered.arguments_for(program, n, steps)
    executable, expected = load(program), evaluate(program, arguments, sizes)
    for _ in range(30):
        np.testing.assert_equal(run(executable, program.signature, arguments, sizes), (0, expected))


def test_failed_calls_say_why_and_keep_no_memory():
    program = steered.block_program()
    executable, (arguments, sizes) = load(program), steered.arguments_for(program, 1 << 14, 1000)
    before = psutil.Process().memory_info().vms
    for _ in range(2000):
        status, _ = run(executable, program.signature, arguments, sizes)
    assert executable.errors[status - 1] == (ValueError, f"{HERE.file}:12: too many steps")
    assert psutil.Process().memory_info().vms - before < 100 << 20


def test_a_buffer_that_is_too_large_runs_out_of_memory():
    n = steered.size()
    program = steered.lowered(
        TileProgram(Signature("f", (), (), (n,)), (Allocate(buffer("b", "workspace", n), n),))
    )
    assert run(load(program), program.signature, [], [(1 << 48) - 1])[0] == services.OUT_OF_MEMORY


def test_waits_carry_through_a_launch_without_tiles(threads):
    n, m = steered.size(), steered.size("m")
    x, empty, out = buffer("x", "argument", n), buffer("empty", "argument", m), buffer("out", "result", n)
    last = sym.maximum(m - 1, 0)
    body = (
        fill(x, lambda i: plus(at(x, i), 1)),
        fill(empty, lambda _: at(x, 0)),
        fill(out, lambda i: ex.apply("add", at(x, n - 1 - i), at(empty, last))),
    )
    program = steered.lowered(TileProgram(Signature("f", (x, empty), (out,), (n, m)), body))
    executable, arguments = load(program), [np.zeros(100_000, int), np.zeros(1, int)]
    for count in range(1, 100):
        assert (run(executable, program.signature, arguments, [100_000, 0])[1][0] == count).all()


def test_the_heap_reuses_large_blocks_and_is_safe_to_share():
    loaded = linking.load_all(heap.units(MACHINE), MACHINE)
    acquire = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(loaded[0].address)
    release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(loaded[1].address)

    def churn(mark):
        for size in [0, 1, 70_000, 100_000] * 200:
            block = acquire(size)
            ctypes.memset(block, mark, size)
            assert block % 64 == 0 and ctypes.string_at(block, size) == bytes([mark]) * size
            release(block)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, range(3)))
    ctypes.memset(block := acquire(40 << 20), 7, 1 << 16)
    release(block)
    assert acquire(50 << 20) == block and ctypes.string_at(block, 64) == b"\7" * 64
    release(block)
    before = psutil.Process().memory_info().vms
    for block in [acquire(heap.MOST_SPARE) for _ in range(8)]:
        release(block)
    assert psutil.Process().memory_info().vms - before < 1.1 * heap.MOST_KEPT


@contextmanager
def signalled(handler, counts):
    """Another Python thread, which needs the GIL, sends a signal once `counts` are rising."""

    def send():
        while not counts.any():
            pass
        signal.raise_signal(signal.SIGINT)

    earlier, sender = signal.signal(signal.SIGINT, handler), threading.Thread(target=send, daemon=True)
    sender.start()
    try:
        yield
    finally:
        sender.join()
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("where", PLACES)
def test_ctrl_c_ends_an_endless_loop_and_leaves_the_runtime_usable(where, threads):
    program = steered.endless(where)
    executable = load(program)
    for _ in range(2):
        counts = np.zeros(8, int)
        with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, counts):
            run(executable, program.signature, [counts, np.zeros(1, int)])
        assert run(executable, program.signature, [counts, np.ones(1, int)])[0] == 0


@pytest.mark.parametrize("where", PLACES)
def test_a_handler_may_call_compiled_code_and_raise_its_own_error(where, threads):
    program, other = steered.endless(where), steered.block_program()
    executable, inner, counts = load(program), load(other), np.zeros(8, int)

    def handler(*_):
        raise TimeoutError(run(inner, other.signature, *steered.arguments_for(other, 100_000))[0])

    with pytest.raises(TimeoutError, match="0"), signalled(handler, counts):
        run(executable, program.signature, [counts, np.zeros(1, int)])


def test_ctrl_c_ends_a_long_grid(threads):
    x, t = buffer("counts", "argument", 1), Var("t", 1 << 40)
    kernel = Kernel((t,), (Assign(at(x, 0), ex.index(t), ()),), 1e12)
    program, counts = steered.lowered(TileProgram(Signature("f", (x,), ()), (kernel,))), np.zeros(1, int)
    with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, counts):
        run(load(program), program.signature, [counts])


def test_a_handler_that_returns_lets_the_loop_go_on():
    program, counts, stop = steered.endless("control"), np.zeros(8, int), np.zeros(1, int)
    with signalled(lambda *_: stop.fill(1), counts):
        assert run(load(program), program.signature, [counts, stop])[0] == 0


def test_a_failure_stops_the_endless_tasks_after_it(threads):
    t, step = Var("t", 8), Var("step")
    failure = Check(below(ex.index(step), 10**6), ex.Failure("ValueError", "far", HERE))
    loop = Loop(step, 0, ENDLESS, (If(ex.non_negative(-t), (failure,)),), None, HERE)
    program = steered.lowered(TileProgram(Signature("f", (), ()), (Kernel((t,), (loop,), 1e6),)))
    assert run(load(program), program.signature, [])[0] == 1


def test_only_large_inputs_start_workers():
    script = """
        import psutil, steered
        program = steered.block_program()
        executable = steered.load(program)
        def threads_after(n):
            steered.run(executable, program.signature, *steered.arguments_for(program, n))
            return psutil.Process().num_threads()
        before = psutil.Process().num_threads()
        assert threads_after(3000) == before and threads_after(10**6) == before + 3
    """
    environment = os.environ | {"TILEWRIGHT_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, cwd=os.path.dirname(steered.__file__), env=environment, check=True, timeout=60)


@pytest.mark.parametrize("machine", [machines.AVX2, machines.NEON], ids=lambda machine: machine.name)
def test_the_control_code_is_one_valid_module_for_any_machine(machine):
    units = control_units(schedule(steered.block_program(), machine), machine)
    assert "main:" in engine.assembly(
        engine.joined({unit.name: str(unit.write()) for unit in units}), machine
    )
