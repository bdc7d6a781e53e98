"""The real chips, and small ones on which little inputs give each core many tiles."""

import dataclasses

import pytest

from tilewright.machine import Memory
from tilewright.npu.machines import KIB, ascend_910b, ascend_950


def small(chip):
    return dataclasses.replace(
        chip,
        name=f"small {chip.name}",
        cores=4,
        cube_cores=2,
        memories=(Memory("UB", 24 * KIB, 256), chip.shared),
        cube_memories=(("L1", 64 * KIB), ("L0A", 8 * KIB), ("L0B", 8 * KIB), ("L0C", 16 * KIB)),
    )


REAL = [ascend_910b(), ascend_950()]
SMALL = [small(chip) for chip in REAL]


def on(chips):
    return pytest.mark.parametrize("chip", chips, ids=lambda chip: chip.name)
