"""Writes the source of a program: its Triton kernels, and the Python function that launches them."""

from tilewright.cuda.codegen.entries import Descriptor, Entry
from tilewright.cuda.codegen.module import Module, write_module

__all__ = ["Descriptor", "Entry", "Module", "write_module"]
