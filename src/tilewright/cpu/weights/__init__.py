"""Arranges a program around its weights: layouts that suit them, and packed copies of the constant ones."""

from tilewright.cpu.weights.layouts import lay_out
from tilewright.cpu.weights.packing import pack_constants

__all__ = ["lay_out", "pack_constants"]
