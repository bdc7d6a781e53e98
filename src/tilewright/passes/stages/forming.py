"""Turns the pure tensor graph into stages, which are whole-tensor assignments, and the control around them.

Updates and loops work in place. Whatever still needs the old contents is computed, or copied, just before.
"""

import math
from collections import defaultdict

from tilewright.ir import dtypes, formulas
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective, transfers
from tilewright.ir.control import Carried, Control, Require, Result, Scalar
from tilewright.ir.statements import Allocate, Assign, Statement
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Gather, Graph, Input, Map, Node, Reduce, Scope, Shape, Update
from tilewright.passes.graph.rewriting import users
from tilewright.passes.graph.scopes import leaving_their_scope
from tilewright.passes.graph.simplify import lineage
from tilewright.passes.stages import access, staging
from tilewright.passes.stages.inlining import stored_nodes
from tilewright.passes.stages.lifetimes import last_uses, passing_time

LEAST_USES_OF_A_SLICE = 32


def to_stages(graph: Graph) -> list[Statement]:
    return _Stager(graph).program()


def without_empty_axes(stage: Assign) -> list[Assign]:
    """What is left to do if a size is known to be 0. Later passes count on every such stage being gone."""
    if stage.reduces and stage.reducer and any(variable.size == 0 for variable in stage.over):
        stage = Assign(stage.target, stage.neutral, stage.axes, location=stage.location)
    sizes = (*(variable.size for variable in stage.variables), *stage.target.buffer.shape)
    return [] if 0 in sizes else [stage]


class _Stager:
    def __init__(self, graph: Graph) -> None:
        nodes = graph.nodes()
        self._graph, self._users, self._last_use = graph, users(nodes), last_uses(graph, nodes)
        self._stored = stored_nodes(graph, nodes) | leaving_their_scope(nodes)
        self._members: dict[Scope | None, list[Node]] = defaultdict(list)
        for node in nodes:
            self._members[node.scope].append(node)
        self._homes: dict[Node, Buffer] = {}
        self._occupants: dict[Buffer, Node] = {}
        self._wanted: dict[Node, Buffer] = {}
        self._elements: dict[tuple[Node, tuple[Int, ...]], ex.Expr] = {}
        # Of the body being written.
        self._statements: list[Statement] = []
        self._temporaries: set[Buffer] = set()

    def program(self) -> list[Statement]:
        outputs = sorted(self._graph.outputs, key=lambda output: output[0].space != "argument")
        self._want(outputs, None)
        self._run(None)
        for buffer, node in self._graph.outputs:
            self._move(node, buffer, math.inf)
        return self._statements

    def _want(self, destinations: list[tuple[Buffer, Node]], scope: Scope | None) -> None:
        """Notes the nodes of `scope` that can be computed where they must end up."""
        claimed: dict[Node, Buffer] = {}
        for buffer, node in destinations:
            claimed.setdefault(node, buffer)
        for buffer, last in destinations:
            for node in lineage(last):
                if (
                    node.scope is not scope
                    or node.shape != buffer.shape
                    or claimed.setdefault(node, buffer) is not buffer
                ):
                    break
                # Only an update, or a loop, may write memory that is in use; or round a 16-bit float.
                untouched = (
                    buffer.space == "result"
                    and scope is None
                    and dtypes.computed_as(node.dtype) == node.dtype
                )
                if isinstance(node, Update | Result) or untouched:
                    self._wanted[node] = buffer

    def _run(self, scope: Scope | None) -> None:
        for node in self._members[scope]:
            if isinstance(node, Input):
                self._settle(node, node.buffer)
            elif isinstance(node, Update):
                self._update(node)
            elif isinstance(node, Control):
                self._control(node)
            elif isinstance(node, Collective):
                self._collective(node)
            elif isinstance(node, Scalar | Require):
                self._add(formulas.effect(node, self._read))
            elif (
                node in self._stored
                and not isinstance(node, Carried | Result)
                and not self._only_rounds(node)
            ):
                is_rounded = isinstance(node, Map) and node.operator == "cast"
                home = self._wanted.get(node) or self._temporary(node, node.dtype if is_rounded else None)
                self._emit(formulas.define(node, home, self._read))
                self._settle(node, home)

    def _only_rounds(self, node: Node) -> bool:
        """A 16-bit output that nothing else reads is computed as it is stored."""
        return isinstance(node, Map) and node not in self._wanted and node not in self._users

    def _read(self, node: Node, index: tuple[Int, ...]) -> ex.Expr:
        if 0 in node.shape or (node in self._homes and 0 in self._homes[node].shape):
            return ex.constant(0, dtypes.computed_as(node.dtype))
        if node in self._homes:
            return formulas.load(self._homes[node], index)
        if (node, index) not in self._elements:
            self._elements[node, index] = formulas.element(node, index, self._read)
        return self._elements[node, index]

    def _add(self, statement: Statement) -> None:
        self._elements.clear()
        self._statements.append(statement)

    def _emit(self, stage: Assign) -> None:
        inlined = [node.location for node, _ in self._elements if isinstance(node, Map | Gather)]
        if stage.location and any(place != stage.location for place in inlined):
            stage = stage.replace(location=stage.location.including(inlined))
        self._elements.clear()
        self._statements += without_empty_axes(stage)

    def _settle(self, node: Node, home: Buffer) -> None:
        self._elements.clear()
        self._homes[node], self._occupants[home] = home, node

    def _temporary(self, node: Node, dtype: dtypes.DType | None = None) -> Buffer:
        name = node.operator if isinstance(node, Map) else type(node).__name__.lower()
        if isinstance(node, Reduce):
            name = {"add": "sum", "multiply": "product"}.get(node.reducer, node.reducer)
        buffer = Buffer(
            name, "workspace", dtypes.computed_as(node.dtype) if dtype is None else dtype, node.shape
        )
        self._temporaries.add(buffer)
        return buffer

    def _inherited(self, node: Node, now: float) -> Buffer | None:
        """The node's memory, if it is this body's own and the node has no use after `now`."""
        home = self._homes.get(node)
        free = home in self._temporaries and self._last_use[node] <= now
        return home if free and home and (home.dtype, home.shape) == (node.dtype, node.shape) else None

    def _depends_on(self, node: Node, home: Buffer) -> bool:
        value = self._read(node, sym.axes_for(node.shape))
        return any(isinstance(expr, ex.Element) and expr.buffer is home for expr in ex.walk([value]))

    def _snapshot(self, node: Node) -> None:
        home = self._temporary(node)
        self._emit(formulas.copy(node, home, self._read))
        self._settle(node, home)

    def _vacate(self, home: Buffer, now: float) -> None:
        """`home` is about to be written. Keeps whatever depends on it and is read after `now`."""
        occupant = self._occupants.get(home)
        pending = [occupant] if occupant and self._homes[occupant] is home else []
        for node in pending:
            if self._last_use[node] > now:
                self._snapshot(node)
                continue
            for user in self._users.get(node, ()):
                lazy = isinstance(user, formulas.POINTWISE) and user not in self._homes
                if lazy and user.time < now and user not in pending:
                    pending.append(user)

    def _with_slices_kept(self, stage: Assign) -> Assign:
        """A stage that reads only a row or a column of what it overwrites can work on a copy of that."""
        slices = {load: access.used(load, stage) for load in _crossing(stage)}
        most = access.points(stage.variables) / LEAST_USES_OF_A_SLICE
        are_small = all(access.points(own) <= most for own in slices.values())
        if not slices or not are_small or stage.kind != "map" or any(e.children for e in stage.accesses):
            return stage
        *copies, stage = staging.set_aside("kept", slices, stage)
        self._statements += (part for copy in copies for part in without_empty_axes(copy))
        return stage

    def _move(self, node: Node, home: Buffer, now: float) -> None:
        """Makes `home` hold the node's value."""
        if self._homes.get(node) is home or (
            isinstance(node, Full) and node.value is None and node.shape == home.shape
        ):
            return
        self._vacate(home, now)
        stage, resizes = formulas.copy(node, home, self._read), node.shape != home.shape
        stage = stage if resizes else self._with_slices_kept(stage)
        if _crossing(stage) or (resizes and any(load.buffer is home for load in stage.loads)):
            self._snapshot(node)
            stage = formulas.copy(node, home, self._read)
        if resizes:
            self._add(Allocate(home, node.size))
        self._emit(stage)
        self._occupants.pop(home, None)

    def _update(self, node: Update) -> None:
        home = (
            self._wanted.get(node)
            or self._inherited(node.base, node.time)
            or self._temporary(node, node.dtype)
        )
        if node.positions or node.reducer or node.value.size != node.size:
            self._move(node.base, home, node.time - 0.25)
        self._vacate(home, node.time)
        stage = self._with_slices_kept(formulas.define(node, home, self._read))
        if _crossing(stage):
            for operand in (node.value, *node.positions):
                if self._depends_on(operand, home):
                    self._snapshot(operand)
            stage = formulas.define(node, home, self._read)
        self._emit(stage)
        self._settle(node, home)

    def _collective(self, node: Collective) -> None:
        start, finish = transfers(node, self._wanted.get(node))
        self._emit(formulas.copy(node.source, start.source, self._read))
        self._add(start)
        self._add(finish)
        self._settle(node, start.target)

    def _control(self, node: Control) -> None:
        ends = {user.place: user for user in self._users.get(node, ()) if isinstance(user, Result)}
        homes: list[Buffer] = []
        for place, versions in enumerate(zip(node.initial, node.parameters, node.results, strict=True)):
            first, shape = versions[0], _common_shape(versions)
            home = self._wanted.get(ends.get(place, node)) or self._inherited(first, node.time)
            if home is None or home in homes or home.shape != shape:
                home = self._temporary(versions[1], first.dtype)
                home.shape = shape
                # This also shows that the buffer outlives a run, even if nothing is copied into it.
                self._add(Allocate(home, first.size))
            self._move(first, home, node.time - 0.25)
            homes.append(home)
        for home in homes:
            self._vacate(home, node.time)

        outer = self._statements, self._temporaries
        self._statements, self._temporaries = [], set()
        for parameter, home in zip(node.parameters, homes, strict=True):
            self._settle(parameter, home)
        self._want(list(zip(homes, node.results, strict=True)), node.inner)
        self._run(node.inner)
        for place, (result, home) in enumerate(zip(node.results, homes, strict=True)):
            self._move(result, home, passing_time(node, place))
        body = tuple(self._statements)
        self._statements, self._temporaries = outer

        for parameter, home in zip(node.parameters, homes, strict=True):
            self._settle(parameter, home)
        self._add(formulas.steer(node, body, self._read))
        for place, home in enumerate(homes):
            self._occupants.pop(home, None)
            if place in ends:
                self._settle(ends[place], home)


def _common_shape(versions: tuple[Node, ...]) -> Shape:
    """The shape of memory that can hold each version of a carried value, whose length may change."""
    if len({node.shape for node in versions}) == 1:
        return versions[0].shape
    longest = max(sym.most(node.size) for node in versions)
    return (longest if longest <= access.LARGEST_PADDED else sym.Var("length", sym.LARGEST_SIZE),)


def _crossing(stage: Assign) -> list[ex.Element]:
    """The loads by which one point of the stage may read what another writes."""
    home = stage.target.buffer
    return [load for load in stage.loads if load.buffer is home and (load is not stage.target or stage.over)]
