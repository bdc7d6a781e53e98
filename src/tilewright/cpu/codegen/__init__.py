"""From a block to LLVM IR with explicit vectors, for any vector width."""

from tilewright.cpu.codegen.block import failures, standard_units, units
from tilewright.cpu.routines.unit import Unit

__all__ = ["Unit", "failures", "standard_units", "units"]
