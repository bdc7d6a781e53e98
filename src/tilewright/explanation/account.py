"""Compiles a program again, and notes which launch computes each operation, and what the passes decide."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from tilewright.errors import Location, scope_names
from tilewright.explanation.counting import counted
from tilewright.explanation.sources import Sources
from tilewright.hosting import arguments_of
from tilewright.ir import control, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Call, Kernel, Launch, Level, TaskGraph, TileProgram
from tilewright.ir.naming import operation_of
from tilewright.ir.statements import Assign, assignments, read_by, written_by
from tilewright.ir.tensor import Graph, Node
from tilewright.passes.kernels.choices import Choices
from tilewright.passes.kernels.planning import Plan, Planner
from tilewright.passes.stages import decisions
from tilewright.profiles import Profile, Work
from tilewright.program import Program
from tilewright.saving.files import Loaded
from tilewright.turns import COMPILE_LOCK

# Hues this far apart stay distinct, however many there are.
GOLDEN_ANGLE = 137.5
FIRST_HUE = 255


class _Line(int):
    """A line number that also tells its node. Passes carry it along, and it spells like any other."""

    node: Node
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other


@dataclass(eq=False)
class Launched:
    """One launch of the execute level. Launches of one block share a `hue`.

    It `finishes` the launch whose split reductions it combines.
    """

    number: int
    launch: Launch
    kernel: Kernel
    hue: int
    nodes: list[Node]
    finishes: "Launched | None" = None

    @property
    def name(self) -> str:
        return f"launch{self.number}"

    @functools.cached_property
    def scope(self) -> str:
        return ", ".join(scope_names(self.kernel.locations))

    @functools.cached_property
    def operations(self) -> list[str]:
        if self.finishes:
            return [f"combining the parts of {self.finishes.name}"]
        return [operation_of(node) for node in self.nodes if not isinstance(node, _COPIED)] or ["copy"]

    @functools.cached_property
    def summary(self) -> str:
        """Its weightiest operations."""
        heavy = (operation_of(n) for n in self.nodes if not isinstance(n, (*_COPIED, tensor.Map)))
        return ", ".join(dict.fromkeys([*heavy] * (not self.finishes) + self.operations))

    @functools.cached_property
    def reads(self) -> set[Buffer]:
        return read_by([self.kernel]).intersection(self.launch.call.arguments)

    @functools.cached_property
    def writes(self) -> set[Buffer]:
        return written_by([self.kernel]).intersection(self.launch.call.arguments)


_COPIED = (tensor.Input, tensor.View, tensor.Full, control.Carried, control.Result)


class _NotedChoices(Choices):
    notes: list[Any]

    def __call__(self, structure: str, planner: Planner, default: Plan, private: set[Buffer]) -> Plan:
        plan = super().__call__(structure, planner, default, private)
        self.notes.append(plan)
        return plan


class Account:
    """`notes` has the decisions in order. Those of one run of fusion are followed by its plans."""

    def __init__(self, program: Program) -> None:
        self.name, self.compiled, self._program = program.name, program.compiled, program
        self.profile: Profile | None = None
        self.counted: dict[Kernel, Work] = {}
        self.levels: dict[str, Level] = {}
        choices = _NotedChoices(self.compiled.tuning.choices)
        with COMPILE_LOCK, decisions.listening() as choices.notes:
            for step, level in self.compiled.passes(self.compiled.graph, choices):
                if step.completes == "tensor":
                    _tag(cast(Graph, level))
                if step.completes:
                    self.levels[step.completes] = level
        self.notes, self.tuned = choices.notes, choices.took
        self.graph, self.tasks = cast(Graph, self.levels["tensor"]), cast(TaskGraph, self.levels["execute"])
        self.launches = _launched(self.tasks)
        self._owners: dict[object, list[Launched]] = defaultdict(list)
        for each in self.launches:
            for part in (each.launch, each.launch.call.block, *assignments(each.kernel.body), *each.nodes):
                self._owners[part].append(each)
        # What lies at a loaded program's paths on this computer needn't be its source.
        self.sources = Sources(has_text=not isinstance(program, Loaded))
        for node in self.graph.nodes():
            self.sources.add(node.location, (each.number for each in self.launches_of(node)))

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Takes a `profile` of the call. Work that depends on values is `counted` apart."""
        program, tiles = self._program, cast(TileProgram, self.levels["tile"])
        self.profile = program.profile(*args, **kwargs)
        unknown = (block for block in self.profile.blocks if block.flops is None and block.runs)
        kernels = [self.launches[number].kernel for block in unknown for number in block.launches]
        if kernels and program.plan.device == "cpu":
            call = program.trials(*args, **kwargs).fresh()
            arrays, sizes = arguments_of(call, program.plan, tiles.signature)
            self.counted = counted(tiles, kernels, arrays, list(sizes.values()))

    def launches_of(self, part: object) -> list[Launched]:
        """Those that run a node, a kernel, a block, a call or a launch."""
        part = part.kernel if isinstance(part, Call) else part
        # Passes make new copies of a kernel, but keep its statements.
        return self._owners.get(next(assignments(part.body), None) if isinstance(part, Kernel) else part, [])

    def hues(self, numbers: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(self.launches[number].hue for number in numbers))

    @property
    def blocks(self) -> list[Block]:
        return list(dict.fromkeys(each.launch.call.block for each in self.launches))

    @property
    def sizes(self) -> dict[sym.Var, int]:
        """The symbolic sizes, as they were when it was compiled."""
        return {size: sym.typical(size) for size in self.graph.sizes}


def nodes_at(locations: Iterable[Location | None]) -> list[Node]:
    lines = (part.line for location in locations if location for part in location.parts)
    return list(dict.fromkeys(line.node for line in lines if isinstance(line, _Line)))


def stage_name(stage: Assign) -> str:
    nodes = nodes_at([stage.location])
    return operation_of(nodes[-1]) if nodes and not isinstance(nodes[-1], _COPIED) else "copy"


def _tag(graph: Graph) -> None:
    """A check's location is a part of its message, and so of its block. It stays as it is."""
    for node in graph.nodes():
        if node.location and not isinstance(node, tensor.Checked | control.Require):
            line = _Line(node.location.line)
            line.node, node.location = node, node.location._replace(line=line)


def _launched(tasks: TaskGraph) -> list[Launched]:
    colours: dict[Block, int] = {}
    launches = []
    for number, launch in enumerate(tasks.launches):
        kernel, colour = launch.call.kernel, colours.setdefault(launch.call.block, len(colours))
        assert kernel is not None
        nodes = sorted(nodes_at(kernel.locations), key=lambda node: node.time)
        launches.append(
            Launched(number, launch, kernel, round(FIRST_HUE + GOLDEN_ANGLE * colour) % 360, nodes)
        )
    for split, each in itertools.pairwise(launches):
        is_same_work = each.kernel.plans == split.kernel.plans and set(each.nodes) <= set(split.nodes)
        each.finishes = split if is_same_work and each.reads and each.reads <= split.writes else None
    return launches
