"""What a CPU has instructions for, where that changes which algorithm is right or fastest."""

from tilewright.machine import Machine


def is_x86(machine: Machine) -> bool:
    return machine.triple.startswith("x86")


def fuses_multiply_add(machine: Machine) -> bool:
    """x86 gained this along with 32-byte integer vectors; AArch64 has always had it."""
    return not is_x86(machine) or machine.vector_bytes >= 32


def converts_float16(machine: Machine) -> bool:
    return fuses_multiply_add(machine)
