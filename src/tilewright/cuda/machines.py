"""Descriptions of NVIDIA GPUs. A core is a streaming multiprocessor."""

import dataclasses
import functools
import importlib.util
import os

from tilewright.machine import Machine, Memory

KIB = 1024
# The rates are an H100's, and stand for every GPU.
H100 = Machine(
    "sm_90",
    cores=132,
    vector_bytes=512,
    vector_registers=255,
    matrix_tile=(64, 1),
    memories=(Memory("shared", 227 * KIB, 128), Memory("L2", 50 * KIB * KIB, 48)),
    alignment=256,
    vector_operations_per_cycle=1,
    dispatch_cycles=4000,
    processor="90",
    back_end="cuda",
)


def capability(machine: Machine) -> int:
    return int(machine.processor)


def has_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return bool(torch.cuda.is_available())


@functools.cache
def current() -> Machine:
    """The GPU that torch is set to. Without one, code is planned for an H100."""
    if not has_gpu():
        return H100
    import torch

    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    processor, (shared, l2) = f"{gpu.major}{gpu.minor}", H100.memories
    memories = (
        dataclasses.replace(shared, size=gpu.shared_memory_per_block_optin),
        dataclasses.replace(l2, size=gpu.L2_cache_size),
    )
    return dataclasses.replace(
        H100, name=f"sm_{processor}", cores=gpu.multi_processor_count, memories=memories, processor=processor
    )


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"
