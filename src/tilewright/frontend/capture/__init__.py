"""Capture: traces one call of a function, and records everything that the trace relied on.

The function runs as a copy whose arguments, globals, closures and defaults are *lifted*: arrays become
tracers, and other objects become proxies that lift whatever is read from them. Every read is written
in a ledger, as steps that a launcher repeats on each later call.
"""

from tilewright.frontend.capture.calls import Captured, capture, is_part_of_a_trace, state_error
from tilewright.frontend.capture.constants import constant
from tilewright.frontend.capture.functions import Inlined
from tilewright.frontend.capture.history import History, foreseen

__all__ = [
    "Captured",
    "History",
    "Inlined",
    "capture",
    "constant",
    "foreseen",
    "is_part_of_a_trace",
    "state_error",
]
