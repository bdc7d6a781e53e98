"""Generates and loads the pool of worker threads, of which a process has one.

A caller posts its job, opens it, and takes part as thread 0. A worker that notices marks its seat
busy, checks that the job is still open, and takes part too. The caller then closes the job and waits
only for busy seats, so never for a worker that didn't get a core.
"""

import ctypes
import functools
import os

from tilewright.cpu import machines
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.routines.unit import Unit, routine
from tilewright.cpu.runtime import linking, sharing
from tilewright.cpu.runtime.sequential import POOL_IS_TAKEN
from tilewright.cpu.runtime.spinning import spin_until
from tilewright.cpu.runtime.tables import LINE, WaveRow, read
from tilewright.cpu.runtime.threads import MOST_THREADS
from tilewright.cpu.services.watching import POLL, Watch, nanoseconds
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import round_up
from tilewright.machine import Machine

IDLE_NANOSECONDS = 150_000
# Waking a thread takes microseconds, so each thread wakes only a few, and they wake the rest.
WAKES_PER_THREAD = 4

# Processors fetch cache lines in pairs.
_APART = 2 * LINE
_POOL_BYTES = (2 + MOST_THREADS) * _APART


class _Seat:
    """The addresses of a worker's state. It sleeps by taking `lock`, which is held until someone wakes it."""

    def __init__(self, pool: Value, thread: Value) -> None:
        seat = pool.at((thread + 2) * _APART)
        self.busy, self.asleep, self.lock = (seat.at(word, I64) for word in range(3))


class _Pool:
    """The addresses of the pool's state, all zero at first, and the steps that threads take on it.

    `job` counts up, and is odd while a job is open. Accesses that decide who waits for whom are
    sequentially consistent: of two threads that each write and then read, one sees the other.
    """

    def __init__(self, code: Function, machine: Machine) -> None:
        self.code, self._machine = code, machine
        self._base = base = code.address_of("pool")
        self._taken, self._workers = (base.at(word, I64) for word in range(2))
        self._job, self._threads, self._wave, self._frame = (base.at(_APART).at(w, I64) for w in range(4))

    def lead(self, table: Value, frame: Value, own_watch: Value) -> None:
        code, wave, watch = self.code, read(WaveRow[Value], table), Watch(own_watch)
        with code.when(self._taken.atomic_update("xchg", 1, "acquire").ne(0)):
            code.ret(POOL_IS_TAKEN)
        threads = sharing.width(wave, frame)
        self._start_workers(threads)
        sharing.reset(wave, frame)
        self._wave.store(table)
        self._frame.store(frame)
        self._threads.atomic_store(threads)
        self._job.atomic_update("add", 1)
        self._take_part(watch, code.constant(0), threads)
        self._job.atomic_update("add", 1)
        with code.count(1, threads) as thread:
            seat = _Seat(self._base, thread)
            spin_until(code, self._machine, lambda: seat.busy.atomic_load("seq_cst").eq(0), watch.poll)
        self._taken.atomic_store(0)
        watch.work_alone()
        code.ret(sharing.outcome(wave, frame))

    def _start_workers(self, threads: Value) -> None:
        """A worker that fails to start is like one that never gets a core. Python's threads need no GIL."""
        code = self.code
        with code.count(self._workers.load(I64) + 1, threads) as thread:
            self._workers.store(thread)
            lock = code.call("PyThread_allocate_lock", POINTER)
            with code.when(lock.to(I64).ne(0)):
                self._acquire(lock)
                _Seat(self._base, thread).lock.store(lock)
                code.call("PyThread_start_new_thread", I64, code.address_of("serve"), thread.to(POINTER))

    def _acquire(self, lock: Value) -> None:
        self.code.call("PyThread_acquire_lock", I32, lock, self.code.constant(True, I32))

    def _wake(self, seat: _Seat) -> None:
        code = self.code
        with (
            code.when(seat.asleep.atomic_load("seq_cst").ne(0)),
            code.when(seat.asleep.atomic_update("xchg", 0).ne(0)),
        ):
            code.call("PyThread_release_lock", None, seat.lock.load(POINTER))

    def _take_part(self, watch: Watch, thread: Value, threads: Value) -> None:
        code, first = self.code, thread * WAKES_PER_THREAD + 1
        with code.count(first, code.intrinsic("smin", first + WAKES_PER_THREAD, threads)) as other:
            self._wake(_Seat(self._base, other))
        wave, frame = self._wave.load(POINTER), self._frame.load(POINTER)
        code.call("take_part", None, wave, frame, watch.address, thread, threads)

    def serve(self, thread: Value) -> None:
        code, seat = self.code, _Seat(self._base, thread)
        served, job, bedtime = (code.variable(0) for _ in range(3))

        def wanted() -> Value:
            job.value = self._job.atomic_load("seq_cst")
            return (job.value & 1).ne(0) & job.value.ne(served.value) & (thread < self._threads.atomic_load())

        def sleep_if_late() -> None:
            with code.when(nanoseconds(code) > bedtime.value):
                seat.asleep.atomic_store(1, "seq_cst")
                # The caller of a job that opened just now may have missed the flag.
                with code.when(wanted()):
                    self._wake(seat)
                self._acquire(seat.lock.load(POINTER))
                bedtime.value = nanoseconds(code) + IDLE_NANOSECONDS

        with code.forever():
            bedtime.value = nanoseconds(code) + IDLE_NANOSECONDS
            spin_until(code, self._machine, wanted, sleep_if_late)
            served.value = job.value
            seat.busy.atomic_store(1, "seq_cst")
            with code.when(self._job.atomic_load("seq_cst").eq(served.value)):
                self._take_part(Watch.start(code, is_caller=False), thread, self._threads.atomic_load())
            # An exchange also drains streaming stores, which a plain release would not.
            seat.busy.atomic_update("xchg", 0)


def _define(machine: Machine, module: Module, name: str) -> None:
    with module.function("serve", None, POINTER) as code:
        _Pool(code, machine).serve(code.arguments[0].to(I64))
    with module.function(name, I64, POINTER, POINTER, POINTER) as code:
        _Pool(code, machine).lead(*code.arguments)


def run_on_pool(machine: Machine) -> Unit:
    """`int64 run_on_pool(wave, frame, watch)`, which gives the wave's status or POOL_IS_TAKEN."""
    return routine("run_on_pool", functools.partial(_define, machine))


@functools.cache
def load() -> linking.Loaded:
    machine, state = machines.host(), ctypes.create_string_buffer(_POOL_BYTES + _APART)
    imports = {"pool": round_up(ctypes.addressof(state), _APART)}
    callees = linking.load_all([sharing.take_part(machine), POLL], machine)
    pool = linking.load(run_on_pool(machine), machine, callees, imports)
    # Workers outlive the interpreter, so their code and state are never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((pool, state)))
    # A child has none of its parent's workers, and starts its own.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(state, 0, len(state)))
    return pool
