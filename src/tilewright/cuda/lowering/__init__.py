"""From stages and kernels to blocks whose values can stay in registers."""

from tilewright.cuda.lowering.blocks import to_block
from tilewright.cuda.lowering.stages import for_gpu

__all__ = ["for_gpu", "to_block"]
