"""From the tile level to the block level: layouts, packing, loop order and the plan of scratch memory."""

from tilewright.cpu.lowering.blocks import to_block

__all__ = ["to_block"]
