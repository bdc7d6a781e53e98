"""Loads and stores through any index map, as the strided copies that the copy engine has.

`boxes` describes what is to be copied, `pieces` cuts it up until its address is linear, `engine` fits
that to a chip's fields, and `transfers` turns a tile over where its columns aren't adjacent in memory.
"""

from tilewright.npu.copies.transfers import load, store, strided

__all__ = ["load", "store", "strided"]
