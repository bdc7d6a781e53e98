"""The launcher and its pool, on hand-written plans and code."""

import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

from tilewright.cpu import machines
from tilewright.cpu.launcher import Launcher, answering, pool, running
from tilewright.cpu.llvm import engine
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.ir.dtypes import I64
from tilewright.steps import ALIGNED, Input, Op, Output, Plan, Step

MISSED = "missed"


class Fill:
    """Passes its argument's element through the workspace to the result's first. -1 is an error."""

    errors = ((IndexError, "minus one"),)

    def __init__(self, workspace_bytes):
        self.workspace_bytes = workspace_bytes
        module = Module()
        with module.function("main", I64, POINTER) as code:
            argument, result, workspace = (code.arguments[0].at(k, POINTER).load(POINTER) for k in range(3))
            workspace.atomic_store(argument.load(I64))
            thread = code.call("PyEval_SaveThread", POINTER)
            code.call("sched_yield", None)
            code.call("PyEval_RestoreThread", None, thread)
            result.store(workspace.atomic_load())
            code.ret((argument.load(I64).eq(-1) | (workspace.to(I64) & 63).ne(0)).to(I64))
        self.library = engine.Library([engine.object_code(str(module), machines.host())], ["main"])
        self.address = self.library["main"]


def filler(length, workspace_bytes=8):
    guards = (
        Step(Op.HAS_SIGNATURE, held=(), numbers=(1, 0)),
        Step(Op.ARGUMENT, numbers=(0,)),
        Step(Op.HAS_TYPE, 0, np.ndarray),
        Step(Op.HAS_LAYOUT, 0, I64, (ALIGNED, ALIGNED, 1, 8)),
    )
    plan = Plan(guards, (Input(0),), (Output(I64, (length,), (8,)),), ())
    return Launcher([running(plan, Fill(workspace_bytes))], lambda *args, **kwargs: MISSED).call


def one(value):
    return np.array([value])


def test_a_call_that_does_not_fit_goes_to_python():
    fill = filler(4)
    assert fill(one(7))[0] == 7
    assert fill(one(7).astype(np.longlong))[0] == 7
    for args in [(), (one(7), 1), (7,), (one(7.0),), (np.arange(2),), (one([7]),), (one(7).astype(">i8"),)]:
        assert fill(*args) is MISSED
    assert fill(one(7), extra=1) is MISSED


def test_errors_are_raised():
    with pytest.raises(IndexError, match="minus one"):
        filler(4)(one(-1))


@pytest.mark.parametrize("sizes", [(1 << 57, 8), (4, 1 << 60)])
def test_failed_allocation_raises_memory_error(sizes):
    with pytest.raises(MemoryError):
        filler(*sizes)(one(1))


def test_a_guard_that_raises_is_a_miss_but_an_interrupt_gets_through():
    def throw(error):
        raise error

    guards = [Step(Op.ARGUMENT, numbers=(0,)), Step(Op.CALL, 0, throw)]
    call = Launcher([answering(guards, True)], lambda error: MISSED).call
    assert call(KeyError()) is MISSED
    with pytest.raises(KeyboardInterrupt):
        call(KeyboardInterrupt())


def test_long_tables_work():
    held = object()
    table = answering([Step(Op.HELD, held=held)] * 5000, "fits")
    before = sys.getrefcount(held)
    assert Launcher([table], print).call() == "fits"
    assert sys.getrefcount(held) == before


def test_large_results_are_aligned_and_reuse_freed_memory():
    fill = filler(100_000)
    addresses = {fill(one(k)).ctypes.data for k in range(5)}
    assert len(addresses) == 1
    assert addresses.pop() % 64 == 0


def test_results_and_their_views_are_never_overwritten():
    fill = filler(1000)
    keepers = [lambda r: r, lambda r: r[:1], lambda r: r.reshape(10, -1)[0][:5], memoryview]
    kept = [keepers[k % 4](fill(one(k))) for k in range(4 * pool.MOST_BLOCKS)]
    assert [result[0] for result in kept] == list(range(len(kept)))


def test_a_small_result_does_not_pin_a_huge_block():
    filler(1 << 20)(one(1))
    assert filler(1000)(one(1)).base.nbytes < 16_000


@pytest.mark.parametrize(("length", "most"), [(1000, pool.MOST_BLOCKS), (pool.MOST_BYTES // 8 // 4, 4)])
def test_the_pool_is_bounded(length, most):
    fill = filler(length)
    results = [fill(one(k)) for k in range(2 * most)]
    blocks = [weakref.ref(result.base) for result in results]
    del results
    assert sum(block() is not None for block in blocks) <= most


@pytest.mark.parametrize("length", [4, 1000])
def test_calls_leak_nothing(length):
    fill, good, bad = filler(length), one(1), one(-1)

    def calls():
        for _ in range(2000):
            fill(good), fill(good, good)
            try:
                fill(bad)
            except IndexError:
                continue

    def counts():
        return [sys.getrefcount(x) for x in (good, bad, I64, np.ndarray, IndexError)]

    calls()
    before = counts()
    tracemalloc.start()
    calls()
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 10_000
    assert counts() == before


def test_threads_get_their_own_results_and_workspaces():
    fill, wrong = filler(1000), []

    def work(number):
        wrong.extend(number for _ in range(300) if fill(one(number))[0] != number)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
