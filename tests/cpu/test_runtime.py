"""The native task runtime, on hand-written blocks."""

import dataclasses
import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import handmade
import numpy as np
import pytest
from handmade import SIZE, adder, inputs, load, program, random_program, run, vector

from tilewright.cpu import machines
from tilewright.cpu.llvm import engine
from tilewright.cpu.runtime import linking
from tilewright.cpu.runtime.executable import control_units
from tilewright.cpu.runtime.threads import cpu_quota, thread_count
from tilewright.ir.evaluator import evaluate
from tilewright.passes.tasks.schedule import schedule


@pytest.fixture(params=[1, 2, 7])
def threads(request, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", str(request.param))


def two_steps(cycles=1e6):
    x, y, middle, out = vector("argument"), vector("argument"), vector("workspace"), vector("result")
    return program([(adder(7), x, x, middle), (adder(64), y, middle, out)], [x, y], [out], cycles)


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_equal_the_evaluator(seed, threads):
    blocks = random_program(seed)
    executable, written = load(blocks), inputs()
    (expected,) = evaluate(blocks, written)
    for _ in range(100):
        arguments = inputs()
        status, result = run(executable, arguments)
        assert status == 0
        assert np.array_equal([*arguments, result], [*written, expected])


def test_short_work_needs_no_counters():
    short = load(two_steps(cycles=100))
    assert short.workspace_bytes == 8 * SIZE + 8 * 64
    x, y = inputs()
    assert np.array_equal(run(short, [x, y])[1], 2 * x + y)


def test_a_program_without_work():
    executable = load(program([], [], [vector("result")]))
    assert executable.workspace_bytes == 0 and run(executable, [])[0] == 0


def test_constants_are_linked_by_address_and_kept_alive():
    def with_constant(value):
        x, out = vector("argument"), vector("result")
        constant = vector("constant", data=np.full(SIZE + 1, value)[1:])
        return load(program([(adder(64), x, constant, out)], [x], [out]))

    executables, (x,) = {value: with_constant(value) for value in (3, 4)}, inputs(1)
    gc.collect()
    for value, executable in executables.items():
        assert np.array_equal(run(executable, [x])[1], x + value)


def test_the_first_failure_is_reported_and_its_consumers_never_run(threads):
    executable, (x, y) = load(two_steps()), inputs()
    x[480], x[520], y[0] = -2, -1, -1
    for _ in range(200):
        status, result = run(executable, [x, y])
        assert status == 2 and (result[480:] == -7).all()
    assert executable.errors[status - 1] == (ValueError, "user.py:7: negative")
    assert run(executable, inputs())[0] == 0


def test_errors_are_numbered_through_the_program(threads):
    executable, (x, y) = load(two_steps()), inputs()
    y[-1] = -1
    assert run(executable, [x, y])[0] == 3 and executable.errors[2][0] is IndexError


def test_many_python_threads_share_the_pool(threads):
    executable = load(two_steps())

    def calls(number):
        x = np.full(SIZE, number)
        return all((run(executable, [x, x])[1] == 3 * number).all() for _ in range(200))

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(calls, range(4)))


def test_a_unit_is_loaded_once_and_only_while_used():
    def copies():
        gc.collect()
        return sum(name == "adder_13_0_1000" for name, _ in linking._loaded)

    x, out = vector("argument"), vector("result")
    executables = [load(program([(adder(13), x, x, out)], [x], [out])) for _ in range(2)]
    assert copies() == 1
    executables.clear()
    assert copies() == 0


@pytest.mark.parametrize("machine", [machines.AVX2, machines.NEON], ids=lambda machine: machine.name)
def test_the_control_code_is_one_valid_module_for_any_machine(machine):
    units = control_units(schedule(two_steps(), machine), machine)
    source = engine.joined({unit.name: str(unit.write()) for unit in units})
    assert "main:" in engine.assembly(source, machine)


def test_only_code_for_this_processor_runs_here():
    host = machines.host()
    assert machines.runs_here(host)
    assert machines.runs_here(dataclasses.replace(host, name="wide", vector_bytes=64))
    assert not machines.runs_here(machines.NEON if host.triple.startswith("x86") else machines.AVX2)
    assert not machines.runs_here(dataclasses.replace(host, features="+imaginary"))


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_thread_count_is_explained(setting, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"TILEWRIGHT_NUM_THREADS is '{setting}'"):
        thread_count()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, float("inf")),
        ({"cpu.max": "max 100000"}, float("inf")),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_the_cpu_quota(files, expected, tmp_path):
    for name, contents in {"membership": "0::/pod/job", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(contents + "\n")
    assert cpu_quota(tmp_path, tmp_path / "membership") == expected


def in_a_fresh_process(script):
    """Runs `script` with four threads, where `call()` runs a parallel program and checks it."""
    prelude = """
        import os, time, psutil, handmade
        blocks = handmade.program(
            [(handmade.adder(7), (x := handmade.vector("argument")), x, out := handmade.vector("result"))],
            [x], [out],
        )
        executable, (x,) = handmade.load(blocks), handmade.inputs(1)
        def call():
            assert (handmade.run(executable, [x])[1] == 2 * x).all()
    """
    environment = os.environ | {"TILEWRIGHT_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(script)]
    subprocess.run(command, cwd=os.path.dirname(handmade.__file__), env=environment, check=True, timeout=60)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the states of threads")
def test_workers_start_lazily_then_sleep_and_wake_again():
    in_a_fresh_process("""
        def threads():
            return {thread.id for thread in psutil.Process().threads()}
        def switches_once_asleep(workers):
            while any(worker.status() != psutil.STATUS_SLEEPING for worker in workers):
                time.sleep(0.01)
            return [worker.num_ctx_switches().voluntary for worker in workers]
        before = threads()
        call()
        workers = [psutil.Process(number) for number in threads() - before]
        assert len(workers) == 3
        first = switches_once_asleep(workers)
        call()
        assert all(a < b for a, b in zip(first, switches_once_asleep(workers)))
    """)


def test_a_forked_child_starts_its_own_workers_and_both_exit_while_they_spin():
    in_a_fresh_process("""
        call()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        for _ in range(100):
            call()
        assert psutil.Process().num_threads() >= 4
    """)
