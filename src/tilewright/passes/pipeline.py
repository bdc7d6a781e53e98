"""The passes from the tensor level to the tile level, in order."""

from collections.abc import Iterator

from tilewright.ir.levels import Kernel, Signature, TileProgram
from tilewright.ir.statements import Assign
from tilewright.ir.tensor import Graph
from tilewright.machine import Machine
from tilewright.passes.access import lay_out_workspace
from tilewright.passes.arithmetic import relax_arithmetic
from tilewright.passes.fusion import fuse
from tilewright.passes.planning import Tile, demote_contraction
from tilewright.passes.simplify import simplify
from tilewright.passes.stages import split_axes, to_stages
from tilewright.passes.tiling import to_kernel


def to_tiles(graph: Graph, machine: Machine, tile: Tile = None) -> tuple[Graph, TileProgram]:
    """The graph as it is after its own rewrites, and its kernels."""
    graph = relax_arithmetic(simplify(graph))
    stages = [split_axes(stage) for stage in to_stages(graph)]
    lay_out_workspace(stages)
    stages = [demote_contraction(stage) for stage in stages]
    return graph, TileProgram(Signature.of(graph), tuple(_kernels(stages, machine, tile)))


def _kernels(stages: list[Assign], machine: Machine, tile: Tile) -> Iterator[Kernel]:
    for plan in fuse(stages, machine, tile):
        kernel, finishing = to_kernel(plan, machine)
        yield kernel
        yield from _kernels(finishing, machine, tile)
