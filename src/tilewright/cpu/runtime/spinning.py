"""Generates busy waits that are polite to other threads."""

from collections.abc import Callable

from tilewright.cpu.llvm.builder import Function, Value
from tilewright.ir.dtypes import I32
from tilewright.machine import Machine

# About 10 to 40 microseconds, by processor.
SPINS_PER_YIELD = 1024


def spin_until(
    code: Function,
    machine: Machine,
    ready: Callable[[], Value],
    on_yield: Callable[[], object] = lambda: None,
) -> None:
    """Now and then the core is offered to other threads, since the awaited one may need it."""
    spins = code.variable(0)
    with code.forever() as loop:
        loop.break_if(ready())
        if machine.triple.startswith("x86"):
            code.call("llvm.x86.sse2.pause", None)
        else:
            code.call("llvm.aarch64.isb", None, code.constant(15, I32))
        spins.value += 1
        with code.when((spins.value % SPINS_PER_YIELD).eq(0)):
            code.call("sched_yield", I32)
            on_yield()
