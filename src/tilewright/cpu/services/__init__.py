"""What generated code asks of the runtime: memory, and whether to stop."""

from tilewright.cpu.routines.unit import Unit
from tilewright.cpu.services import heap, watching
from tilewright.cpu.services.heap import acquire, release
from tilewright.cpu.services.watching import INTERRUPTED, interrupted
from tilewright.machine import Machine

__all__ = ["INTERRUPTED", "OUT_OF_MEMORY", "acquire", "interrupted", "release", "units"]

OUT_OF_MEMORY = -2


def units(machine: Machine) -> list[Unit]:
    """The routines behind the services. Each calls only those after it."""
    return [watching.POLL, *heap.units(machine)]
