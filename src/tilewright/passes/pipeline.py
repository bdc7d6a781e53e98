"""The passes from a traced graph to the execute level, in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tilewright.ir.levels import BlockProgram, Level, Signature, TaskGraph, TileProgram
from tilewright.ir.statements import Statement
from tilewright.ir.tensor import Graph
from tilewright.passes.graph.arithmetic import relax_arithmetic
from tilewright.passes.graph.chunks import cut_collectives
from tilewright.passes.graph.folding import fold_constants
from tilewright.passes.graph.hoisting import hoist
from tilewright.passes.graph.simplify import simplify
from tilewright.passes.kernels.forming import KernelFormer
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.stages.allocation import with_allocations
from tilewright.passes.stages.forming import to_stages
from tilewright.passes.stages.overlap import overlapped
from tilewright.passes.stages.reshapes import undo_reshapes
from tilewright.passes.tasks.blocks import Lowering, to_blocks


class Target(NamedTuple):
    """What the passes ask of a back end."""

    planner: Planner
    lower: Lowering
    schedule: Callable[[BlockProgram], TaskGraph]


class Pass(NamedTuple):
    """`apply` takes what the pass before it gave. The last pass of a level `completes` it."""

    name: str
    apply: Callable[[Any, Target], Level]
    completes: str | None = None


def _with(program: TileProgram, body: Iterable[Statement]) -> TileProgram:
    return replace(program, body=tuple(body))


PASSES = [
    Pass("suit the target", lambda graph, target: target.planner.suited(graph)),
    Pass("simplify", lambda graph, _: simplify(graph)),
    Pass("fold constants", lambda graph, _: fold_constants(graph)),
    Pass("hoist", lambda graph, _: hoist(graph)),
    Pass(
        "relax arithmetic",
        lambda graph, target: relax_arithmetic(graph, target.planner.shortest_reciprocal_row),
    ),
    Pass("cut collectives", lambda graph, _: cut_collectives(graph), completes="tensor"),
    Pass("form stages", lambda graph, _: TileProgram(Signature.of(graph), tuple(to_stages(graph)))),
    Pass("undo reshapes", lambda p, _: _with(p, undo_reshapes(p.body))),
    Pass("lay out", lambda p, target: _with(p, target.planner.laid_out(p.body))),
    Pass("overlap collectives", lambda p, _: _with(p, overlapped(p.body))),
    Pass("fuse and tile", lambda p, target: _with(p, KernelFormer(p.body).form(p.body, target.planner))),
    Pass("allocate", lambda p, _: with_allocations(p), completes="tile"),
    Pass(
        "lower to blocks",
        lambda p, target: to_blocks(p, target.planner.machine, target.lower),
        completes="block",
    ),
    Pass("schedule", lambda blocks, target: target.schedule(blocks), completes="execute"),
]


def run(graph: Graph, target: Target) -> Iterator[tuple[Pass, Level]]:
    """Each pass with what it gives. A later pass may still settle the layouts of an earlier one's buffers."""
    program: Level = graph
    for step in PASSES:
        program = step.apply(program, target)
        yield step, program


def to_tiles(graph: Graph, planner: Planner) -> tuple[Any, Any]:
    """The graph as it is after its own rewrites, and its kernels."""
    levels = {}
    for step, levels[step.completes] in run(graph, Target(planner, None, None)):  # type: ignore
        if step.completes == "tile":
            break
    return levels["tensor"], levels["tile"]
