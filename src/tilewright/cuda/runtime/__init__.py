"""Runs a generated module: on a GPU, or in Triton's interpreter."""

from collections.abc import Callable
from typing import Any

from tilewright.backend import Hosted
from tilewright.cuda import machines
from tilewright.cuda.codegen import Module
from tilewright.cuda.stopwatch import Events
from tilewright.ir.levels import Signature
from tilewright.steps import Plan


def load(module: Module, unaligned: Callable[[], Module], plan: Plan, signature: Signature) -> Hosted:
    """`unaligned` writes the module for calls whose arrays don't all start at a multiple of 16 bytes."""
    if machines.is_interpreted():
        from tilewright.cuda.runtime.interpreter import interpreted

        return interpreted(module, plan, signature)
    from tilewright.cuda.runtime.executor import Executor

    return Executor(module, unaligned, plan, signature)


def load_timed(
    module: Module,
    unaligned: Callable[[], Module],
    plan: Plan,
    signature: Signature,
    watched: Callable[[Any], Any],
) -> tuple[Hosted, Events]:
    """The same, with each call's `gpu` passed through `watched`; and the events to time it by."""
    if machines.is_interpreted():
        from tilewright.cuda.runtime.interpreter import HostEvents, interpreted

        return interpreted(module, plan, signature, watched), HostEvents()
    from tilewright.cuda.runtime.timing import TimedExecutor

    executor = TimedExecutor(module, unaligned, plan, signature, watched)
    return executor, executor
