"""Machines that run on this computer, but send the compiler down other paths."""

import dataclasses

from tilewright.cpu import machines
from tilewright.machine import Memory

HOST = machines.host()


def _shaped_like(model):
    """The model's vectors and register tile. LLVM splits or joins them to fit the host's registers."""
    fields = ("name", "vector_bytes", "vector_registers", "matrix_tile")
    return dataclasses.replace(HOST, **{field: getattr(model, field) for field in fields})


def cramped(machine):
    """Tiny caches and many cheap cores: small inputs are tiled, split and streamed as large ones are."""
    memories = (Memory("L1", 512, 64), Memory("L2", 2048, 8), Memory("L3", 8192, 1))
    return dataclasses.replace(
        machine, name=f"cramped {machine.name}", cores=7, dispatch_cycles=0, memories=memories
    )


# Real AVX2 code where the host can run it, whatever the host's own vectors are.
AVX2 = machines.AVX2 if machines.runs_here(machines.AVX2) else _shaped_like(machines.AVX2)
MACHINES = [HOST, cramped(HOST), AVX2, cramped(_shaped_like(machines.AVX512)), _shaped_like(machines.NEON)]
