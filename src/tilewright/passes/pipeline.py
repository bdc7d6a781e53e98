"""The passes from the tensor level to the tile level, in order."""

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Signature, TileProgram
from tilewright.ir.tensor import Graph
from tilewright.passes.allocation import allocate, is_unbounded
from tilewright.passes.arithmetic import relax_arithmetic
from tilewright.passes.folding import fold_constants
from tilewright.passes.hoisting import hoist
from tilewright.passes.kernels import KernelFormer
from tilewright.passes.planning import Planner
from tilewright.passes.reshapes import undo_reshapes
from tilewright.passes.simplify import simplify
from tilewright.passes.stages import to_stages


def to_tiles(graph: Graph, planner: Planner) -> tuple[Graph, TileProgram]:
    """The graph as it is after its own rewrites, and its kernels."""
    graph = relax_arithmetic(hoist(fold_constants(simplify(graph))), planner.shortest_reciprocal_row)
    signature = Signature.of(graph)
    body = undo_reshapes(to_stages(graph))
    body = planner.laid_out(body)
    body = tuple(KernelFormer(body).form(body, planner))

    def needs_memory(buffer: Buffer) -> bool:
        if buffer.space == "result":
            return any(not sym.free(size).isdisjoint(signature.reported) for size in buffer.shape)
        return is_unbounded(buffer)

    return graph, TileProgram(
        signature, allocate(body, lambda b: b.space in ("workspace", "result"), needs_memory)
    )
