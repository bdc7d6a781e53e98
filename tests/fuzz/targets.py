"""What a script may be compiled for, and how much each target can be given."""

import dataclasses
import functools
import math
from typing import NamedTuple

FLOATS = ["float32"] * 9 + ["float64"] * 2 + ["float16", "bfloat16"]
INTEGERS = [
    "int32",
    "int32",
    "int64",
    "int64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "uint32",
    "uint64",
    "bool",
]


class Target(NamedTuple):
    machines: list
    dtypes: list[str]
    most_elements: int
    most_sorted: float = math.inf


@functools.cache
def target(name):
    """Each back end is imported only if it is asked for."""
    dtypes = FLOATS * 2 + INTEGERS
    if name == "cpu":
        from tests.machines import MACHINES

        return Target(MACHINES, dtypes, 60_000)
    if name == "npu":
        from tests.npu.chips import REAL, SMALL

        # A sort compares all pairs, which takes the simulator long.
        return Target([*REAL, *SMALL, *SMALL], [dtype for dtype in dtypes if dtype != "float64"], 2500, 250)
    from tilewright.cuda import machines

    # With few cores tiles are large, as they are for large inputs.
    small = dataclasses.replace(machines.current(), cores=3, dispatch_cycles=100)
    # The interpreter takes about a millisecond for each operation on a tile.
    return Target([small, small, machines.current()], dtypes, 60_000 if machines.has_gpu() else 400)
