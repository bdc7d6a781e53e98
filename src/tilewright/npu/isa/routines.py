"""The code of one block, for the cores that run it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, walk
from tilewright.ir.symbolic import Var
from tilewright.npu.isa.instructions import Instruction
from tilewright.npu.isa.operands import Region

CoreKind: TypeAlias = Literal["cube", "vector"]
Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Routine:
    """One task: the tiles from `first` up to `stop` of the block whose `parameters` and `scalars` these are.

    It has a body for a cube core, for a vector core, or for both, and is then mixed. A mixed routine with
    a `half` runs its vector body on both of the cube's vector cores, which that variable numbers.
    `scratch` lies in global memory, belongs to the running task, and starts unwritten.
    L2 is told to fetch `prefetched` parameters as the launch starts, and not to keep `bypassed` ones.
    """

    name: str
    parameters: tuple[Buffer, ...]
    scalars: tuple[Var, ...]
    first: Var
    stop: Var
    cube: Body | None = None
    vector: Body | None = None
    half: Var | None = None
    scratch: tuple[Buffer, ...] = ()
    prefetched: tuple[Buffer, ...] = ()
    bypassed: tuple[Buffer, ...] = ()

    @functools.cached_property
    def written(self) -> set[Buffer]:
        """The parameters that it stores to."""
        targets = (s.target for s in self._statements if isinstance(s, Instruction | Assign))
        return {t.buffer for t in targets if isinstance(t, Region | Element)}.intersection(self.parameters)

    @functools.cached_property
    def read(self) -> set[Buffer]:
        """The parameters that it loads from."""
        sources = (p for s in self._statements for p in (*s.loads, *getattr(s, "reads", ())))
        return {p.buffer for p in sources if isinstance(p, Region | Element)}.intersection(self.parameters)

    @property
    def _statements(self) -> Iterator[Statement]:
        return walk((*(self.cube or ()), *(self.vector or ())))

    @property
    def bodies(self) -> dict[CoreKind, Body]:
        both: dict[CoreKind, Body | None] = {"cube": self.cube, "vector": self.vector}
        return {kind: body for kind, body in both.items() if body is not None}
