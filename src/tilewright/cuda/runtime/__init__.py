"""Runs a generated module: on a GPU, or in Triton's interpreter."""

from collections.abc import Callable

from tilewright.backend import Hosted
from tilewright.cuda import machines
from tilewright.cuda.codegen import Module
from tilewright.ir.levels import Signature
from tilewright.steps import Plan


def load(module: Module, unaligned: Callable[[], Module], plan: Plan, signature: Signature) -> Hosted:
    """`unaligned` writes the module for calls whose arrays don't all start at a multiple of 16 bytes."""
    if machines.is_interpreted():
        from tilewright.cuda.runtime.interpreter import interpreted

        return interpreted(module, plan, signature)
    from tilewright.cuda.runtime.executor import Executor

    return Executor(module, unaligned, plan, signature)
