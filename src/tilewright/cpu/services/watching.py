"""Generates the code by which long work lets other Python threads run, and notices that it should stop.

Each thread of a call has a `Watch`, and charges its work to it. Whenever enough has built up, it polls.
At the first poll the calling thread lets go of the GIL, and later it takes it back now and then to run
signal handlers. Workers never touch the GIL: they only look whether their task has been overtaken.
"""

import time

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value
from tilewright.cpu.routines.unit import routine
from tilewright.ir.dtypes import BOOL, I32, I64

INTERRUPTED = -1
# A verdict that outranks every task, and whose lower half is INTERRUPTED: see `sharing`.
INTERRUPTION = (1 << 63) - 1

# Shorter work keeps the GIL: getting it back from another thread could take far longer than the work.
CYCLES_PER_POLL = 100_000
CYCLES_PER_ITERATION = 400
SIGNAL_NANOSECONDS = 25_000_000

_WORDS = 7


class Watch:
    """The addresses of one thread's state, which is what blocks get as `call`.

    `verdict` points to a word that all threads of the call see. Work stops once that exceeds its `rank`.
    """

    def __init__(self, address: Value) -> None:
        self.address = address
        words = [address.at(word, I64) for word in range(_WORDS)]
        self.spent, self.verdict, self.rank, self.is_caller, self.python_state, self.due = words[:-1]
        self._own_verdict = words[-1]

    @staticmethod
    def start(code: Function, is_caller: bool) -> "Watch":
        watch = Watch(code.stack(I64, _WORDS))
        for word in (watch.spent, watch.python_state, watch._own_verdict):
            word.store(code.constant(0))
        watch.is_caller.store(code.constant(is_caller))
        watch.work_alone()
        return watch

    def work_alone(self) -> None:
        self.verdict.store(self._own_verdict)
        self.rank.store(self.address.code.constant(0))

    def poll(self) -> Value:
        """Whether to stop."""
        return self.address.code.call(POLL.name, I64, self.address).ne(0)

    def finish(self) -> None:
        """Takes the GIL back, if it was let go."""
        code, state = self.address.code, self.python_state.load(POINTER)
        with code.when(state.to(I64).ne(0), likely=False):
            code.call("PyEval_RestoreThread", None, state)


def interrupted(code: Function, call: Value, cycles: Operand = CYCLES_PER_ITERATION) -> Value:
    """Whether to stop, rather than do this much more work."""
    watch, stop = Watch(call), code.variable(code.constant(False, BOOL))
    spent = watch.spent.load(I64) + cycles
    watch.spent.store(spent)
    with code.when(spent >= CYCLES_PER_POLL, likely=False):
        stop.value = watch.poll()
    return stop.value


def nanoseconds(code: Function) -> Value:
    moment = code.stack(I64, 2)
    code.call("clock_gettime", I32, code.constant(time.CLOCK_MONOTONIC, I32), moment)
    return moment.load(I64) * 10**9 + moment.at(1, I64).load(I64)


def _define_poll(module: Module, name: str) -> None:
    with module.function(name, I64, POINTER) as code:
        watch = Watch(code.arguments[0])
        verdict = watch.verdict.load(POINTER)

        def leave_python() -> None:
            watch.python_state.store(code.call("PyEval_SaveThread", POINTER))
            watch.due.store(nanoseconds(code) + SIGNAL_NANOSECONDS)

        watch.spent.store(code.constant(0))
        # After an interruption an exception is set, and no other handler may run.
        with code.when(watch.is_caller.load(I64).ne(0) & verdict.atomic_load().ne(INTERRUPTION)):
            with code.when(watch.python_state.load(I64).eq(0)):
                leave_python()
            with code.when(nanoseconds(code) > watch.due.load(I64)):
                watch.finish()
                with code.when(code.call("PyErr_CheckSignals", I32).ne(0)):
                    verdict.atomic_store(INTERRUPTION)
                leave_python()
        code.ret((verdict.atomic_load() > watch.rank.load(I64)).to(I64))


# int64 poll_watch(watch)
POLL = routine("poll_watch", _define_poll)
