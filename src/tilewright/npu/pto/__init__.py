"""Prints scheduled routines as PTO assembly, which the vendor's `ptoas` takes at `--pto-level=level3`."""

from tilewright.npu.pto.functions import assembly

__all__ = ["assembly"]
