"""Arranges a program around its weights: layouts that suit them, and copies that are packed only once."""

from tilewright.cpu.weights.batching import batch_over_trips
from tilewright.cpu.weights.invariants import pack_invariants
from tilewright.cpu.weights.layouts import lay_out
from tilewright.cpu.weights.packing import pack_constants

__all__ = ["batch_over_trips", "lay_out", "pack_constants", "pack_invariants"]
