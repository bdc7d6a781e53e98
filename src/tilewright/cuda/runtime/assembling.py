"""Compiles with Triton, and steers round a fault of the assembler that its older releases bundle.

Before CUDA 13.3, ptxas can misplace the operands of a Hopper product that takes a factor from registers.
The result is then wrong, or the kernel crashes.
"""

import functools
import importlib.metadata
import os
import re
import threading
from typing import Any, NamedTuple
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

_FROM_REGISTERS = re.compile(r"wgmma\.mma_async\S* \{[^}]*\}, \{")
_PTX_VERSION = re.compile(r"^\.version (\d+)\.(\d+)", re.MULTILINE)
MENDED_CUDA, MENDED_PTX = (13, 3), (9, 3)
# Triton takes these settings from the environment.
_LOCK = threading.Lock()


class Target(NamedTuple):
    """`driver` is the latest major version of CUDA whose code it loads."""

    capability: int
    shared_bytes: int
    driver: int = MENDED_CUDA[0]


def compiled(source: Any, target: Target, options: dict[str, Any]) -> Any:
    def attempt(**more: str) -> Any:
        return triton.compile(source, GPUTarget("cuda", target.capability, 32), options | more)

    with _LOCK:
        kernel = attempt()
        if not is_at_risk(kernel.asm["ptx"]):
            return kernel
        if target.driver >= MENDED_CUDA[0] and (assembler := mended_assembler()):
            with mock.patch.dict(os.environ, TRITON_PTXAS_PATH=assembler):
                return attempt(ptx_options="--opt-level=3")  # The default, but a new key in Triton's cache.
        with mock.patch.dict(os.environ, DISABLE_MMA_V3="1"):
            return attempt()


def is_at_risk(ptx: str) -> bool:
    """Triton writes the latest version of PTX that its assembler knows."""
    (version,) = _PTX_VERSION.findall(ptx)
    return tuple(map(int, version)) < MENDED_PTX and _FROM_REGISTERS.search(ptx) is not None


@functools.cache
def mended_assembler() -> str | None:
    for package in importlib.metadata.distributions(name="nvidia-cuda-nvcc"):
        if tuple(map(int, package.version.split(".")[:2])) >= MENDED_CUDA:
            return next(str(file.locate()) for file in package.files or () if file.stem == "ptxas")
    return None
