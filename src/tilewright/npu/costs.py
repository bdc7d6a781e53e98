"""A chip's rates and overheads. Those of single vector and cube instructions are in the opcode table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Rates are one core's, in bytes per cycle, for data that L2 holds."""

    load_bytes_per_cycle: float = 59
    l1_load_bytes_per_cycle: float = 78
    store_bytes_per_cycle: float = 86
    drain_bytes_per_cycle: float = 41
    left_bytes_per_cycle: float = 256
    right_bytes_per_cycle: float = 128
    copy_cycles: float = 30
    run_cycles: float = 1
    scalar_cycles: float = 2
    scalar_memory_cycles: float = 20
    schedule_cycles: float = 200
    completion_cycles: float = 240
    resolution_cycles: float = 390
