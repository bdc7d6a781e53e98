"""From a kernel to a block, and from a block to the instructions of its cores."""

from tilewright.npu.lowering.blocks import is_scalar_task, to_block
from tilewright.npu.lowering.routines import to_routine

__all__ = ["is_scalar_task", "to_block", "to_routine"]
