"""Which values a program's integers depend on, and so where each is computed and what it must wait for.

Values steer a program only through variables: a `Scalar` node, which becomes a `Let`, reads one from a
tensor. Primitives declare the integers that they need, and whatever has a body inherits that body's.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tilewright.ir import control, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Call, Launch, TaskGraph, calls_in
from tilewright.ir.statements import Check, Let, Loop, Statement, free_variables, read_by, walk, written_by
from tilewright.ir.symbolic import Int, Var

Site: TypeAlias = Literal["folded", "host", "control", "task"]
Members: TypeAlias = dict[tensor.Scope | None, list[tensor.Node]]


class Needs(NamedTuple):
    """The variables that a node's shapes and its tiling need, and the earliest site that may tile it."""

    shape: frozenset[Var]
    tiling: frozenset[Var]
    site: Site


def members(graph: tensor.Graph) -> Members:
    """The nodes of each scope, in order."""
    found: Members = defaultdict(list)
    for node in graph.nodes():
        found[node.scope].append(node)
    return found


def needs(node: tensor.Node, scopes: Members) -> Needs:
    """What the node declares, and what its body needs from outside."""
    body = scopes[node.inner] if isinstance(node, control.Control) else []
    own = {each.variable for each in (node, *body) if isinstance(each, control.Scalar | control.Loop)}
    inherited = [needs(each, scopes) for each in body]
    shape = _free(node.shape_needs).union(*(each.shape for each in inherited))
    tiling = _free(node.tiling_needs).union(*(each.tiling for each in inherited))
    ahead = node.tiled_ahead and tiling.isdisjoint(own) and all(each.site != "control" for each in inherited)
    return Needs(shape - own, tiling - own, "control" if not ahead else "host" if tiling else "folded")


def block_needs(block: Block) -> set[Var]:
    """The integers that a block's grid and body need from outside."""
    return {*free_variables(block.body), *_free(variable.size for variable in block.grid)} - {*block.grid}


class Footprint(NamedTuple):
    """What a statement touches, and whether it can end the call."""

    reads: frozenset[Buffer]
    writes: frozenset[Buffer]
    fails: bool

    @staticmethod
    def of(statements: Iterable[Statement]) -> "Footprint":
        body = tuple(statements)
        guarded = (isinstance(expr, ex.Guarded) for s in walk(body) for expr in s.expressions)
        fails = any(isinstance(s, Check) for s in walk(body)) or any(guarded)
        return Footprint(frozenset(read_by(body)), frozenset(written_by(body)), fails)

    def passed(self, call: Call) -> "Footprint":
        """A block's footprint, on the buffers that one call gives it."""
        pairs = list(zip(call.block.parameters, call.arguments, strict=True))
        reads, writes = (frozenset(theirs for ours, theirs in pairs if ours in part) for part in self[:2])
        return Footprint(reads, writes, self.fails)

    @property
    def _shows(self) -> bool:
        """Whether the caller can tell that it ran, even if the call then fails."""
        return self.fails or any(buffer.space == "argument" for buffer in self.writes)

    def follows(self, earlier: "Footprint") -> bool:
        """Whether the two must keep their order."""
        if (self.fails and earlier._shows) or (earlier.fails and self._shows):
            return True
        return bool(earlier.writes & (self.reads | self.writes) or earlier.reads & self.writes)


class Footprints:
    """The footprints of a control program's simple statements. Each block is looked into once."""

    def __init__(self) -> None:
        self._blocks: dict[Block, Footprint] = {}

    def __call__(self, statement: Statement) -> Footprint:
        if not isinstance(statement, Call):
            return Footprint.of([statement])
        if statement.block not in self._blocks:
            self._blocks[statement.block] = Footprint.of(statement.block.body)
        return self._blocks[statement.block].passed(statement)


@dataclass(frozen=True)
class Place:
    """Where a value is computed, and the launches that produce what it reads."""

    site: Site
    after: tuple[Launch, ...] = ()


class Places:
    """Where a task graph computes each of its integers and checks.

    The host needs only the call's sizes and what no launch writes. The control program also has its loops'
    counters and the results of launches. Whatever else a block binds is left to its tasks.
    """

    def __init__(self, graph: TaskGraph) -> None:
        self._footprint = Footprints()
        self._written = {b for call in calls_in(graph.body) for b in self._footprint(call).writes}
        self._sites: dict[Var, Site] = dict.fromkeys(graph.signature.sizes, "host")
        self._places: dict[Statement, Place] = {}
        self._producers: dict[Buffer, Launch] = {}
        for statement in walk(graph.body):
            self._visit(statement)

    def of(self, statement: Statement) -> Place:
        return self._places.get(statement, Place("task"))

    def _site(self, variables: Iterable[Var], reads: frozenset[Buffer] = frozenset()) -> Site:
        sites = {self._sites.get(variable, "control") for variable in variables}
        if "control" in sites or reads & self._written:
            return "control"
        return "host" if reads or "host" in sites else "folded"

    def _visit(self, statement: Statement) -> None:
        if isinstance(statement, Launch):
            self._places[statement] = Place(self._site(_free((statement.grain, statement.task.size))))
            self._producers |= dict.fromkeys(self._footprint(statement.call).writes, statement)
            return
        reads = frozenset(load.buffer for load in statement.loads)
        used = _free(statement.integers).union(*(value.free for value in statement.values))
        site = "control" if isinstance(statement, Loop) and statement.proceed else self._site(used, reads)
        producers = (self._producers.get(load.buffer) for load in statement.loads)
        self._places[statement] = Place(site, tuple(dict.fromkeys(filter(None, producers))))
        if isinstance(statement, Let):
            self._sites[statement.variable] = site


def _free(integers: Iterable[Int]) -> frozenset[Var]:
    return frozenset().union(*map(sym.free, integers))
