"""Targets as data. Shared passes ask a `Machine` for its sizes and rates, never for its name."""

import functools
from dataclasses import dataclass, replace

from tilewright.ir.dtypes import DType


@dataclass(frozen=True)
class Memory:
    """One level of the memory hierarchy, as one core sees it."""

    name: str
    size: int
    bytes_per_cycle: float


@dataclass(frozen=True)
class Machine:
    """What tiling and fusion need to know of a target.

    `memories` lists the core's private memories, fastest first, and then the one that cores share.
    `matrix_tile` is what one step of the matrix unit produces, as (rows, vectors of columns).
    `dispatch_cycles` is the price of sharing a kernel among cores.
    `back_end` names what compiles for it: "cpu", "cuda" or "npu".
    `triple`, `processor` and `features` select the instruction set; only the back end reads them.
    """

    name: str
    cores: int
    vector_bytes: int
    vector_registers: int
    matrix_tile: tuple[int, int]
    memories: tuple[Memory, ...]
    alignment: int = 64
    vector_operations_per_cycle: float = 2
    dispatch_cycles: float = 3000
    triple: str = ""
    processor: str = ""
    features: str = ""
    back_end: str = "cpu"

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    def panel(self, dtype: DType) -> int:
        """The number of columns that the matrix unit takes at once."""
        return self.matrix_tile[1] * self.lanes(dtype)

    @functools.cached_property
    def traits(self) -> str:
        """Everything that can affect one core's code, as text for cache keys."""
        return repr(replace(self, name="", cores=1))

    @property
    def nearest(self) -> Memory:
        return self.memories[0]

    @property
    def largest_private(self) -> Memory:
        return self.memories[-2]

    @property
    def shared(self) -> Memory:
        return self.memories[-1]
