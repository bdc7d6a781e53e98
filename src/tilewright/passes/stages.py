"""Turns the pure tensor graph into stages: whole-tensor assignments to buffers, in an order that works.

Updates happen in place. Whatever still needs the old contents is computed, or copied, just before.
"""

import math

from tilewright.ir import dtypes, formulas
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Graph, Input, Map, Node, Reduce, Update
from tilewright.passes.inlining import stored_nodes
from tilewright.passes.rewriting import users


def to_stages(graph: Graph) -> list[Assign]:
    return _Stager(graph).stages


def _destinations(graph: Graph) -> dict[Node, Buffer]:
    """The nodes that can be computed straight into an output, through any updates on the way."""
    wanted: dict[Node, Buffer] = {}
    outputs = sorted(graph.outputs, key=lambda output: output[0].space != "argument")
    for buffer, node in outputs:
        wanted.setdefault(node, buffer)
    for buffer, node in outputs:
        while wanted[node] is buffer and isinstance(node, Update):
            node = node.base
            wanted.setdefault(node, buffer)
    # A 16-bit float is wider than its output until it is stored, but an update has stored it.
    return {
        n: b for n, b in wanted.items() if isinstance(n, Update) or dtypes.computed_as(n.dtype) == n.dtype
    }


class _Stager:
    def __init__(self, graph: Graph) -> None:
        nodes = graph.nodes()
        self.stages: list[Assign] = []
        self._homes: dict[Node, Buffer] = {}
        self._elements: dict[tuple[Node, tuple[Int, ...]], ex.Expr] = {}
        self._wanted = _destinations(graph)
        self._users = users(nodes)
        self._last_use: dict[Node, float] = {node: readers[-1].time for node, readers in self._users.items()}
        self._last_use |= {node: math.inf for _, node in graph.outputs}

        stored = stored_nodes(graph, nodes)
        for node in nodes:
            if isinstance(node, Input):
                self._homes[node] = node.buffer
            elif isinstance(node, Update):
                self._update(node)
            elif node in stored and (
                node in self._wanted or node in self._users or not isinstance(node, Map)
            ):
                home = self._wanted.get(node) or _temporary(node)
                self._emit(formulas.define(node, home, self._read), node)
        for buffer, node in graph.outputs:
            if self._homes.get(node) is not buffer and not _undefined(node):
                self._emit(formulas.copy(node, buffer, self._read))

    def _read(self, node: Node, index: tuple[Int, ...]) -> ex.Expr:
        if 0 in node.shape:
            return ex.constant(0, dtypes.computed_as(node.dtype))
        if node in self._homes:
            return formulas.load(self._homes[node], index)
        if (node, index) not in self._elements:
            self._elements[node, index] = formulas.element(node, index, self._read)
        return self._elements[node, index]

    def _emit(self, stage: Assign, holds: Node | None = None) -> None:
        self._elements.clear()
        if holds is not None:
            self._homes[holds] = stage.target.buffer
        if stage.reduces and stage.reducer and any(variable.size == 0 for variable in stage.over):
            empty = ex.constant(identity(stage.reducer, stage.value.dtype), stage.value.dtype)
            stage = Assign(stage.target, empty, stage.axes, location=stage.location)
        if all(variable.size != 0 for variable in stage.variables) and 0 not in stage.target.buffer.shape:
            self.stages.append(stage)

    def _snapshot(self, node: Node) -> None:
        self._emit(formulas.copy(node, _temporary(node), self._read), node)

    def _update(self, node: Update) -> None:
        old = self._homes.get(node.base)
        reusable = old is not None and old.space == "workspace" and old.dtype == node.dtype
        home = self._wanted.get(node) or (old if reusable else None) or _temporary(node, node.dtype)
        if home is old:
            self._preserve(node.base, node.time, set())
        elif not _undefined(node.base) and (node.positions or node.reducer or node.value.size != node.size):
            self._emit(formulas.copy(node.base, home, self._read))
        stage = formulas.define(node, home, self._read)
        if any(load.buffer is home and (load is not stage.target or stage.over) for load in stage.loads):
            for operand in (node.value, *node.positions):
                self._snapshot(operand)
            stage = formulas.define(node, home, self._read)
        self._emit(stage, node)

    def _preserve(self, node: Node, now: int, seen: set[Node]) -> None:
        """Keeps what is read after `now` and depends on `node`, whose memory is about to be written."""
        seen.add(node)
        if self._last_use.get(node, 0) > now:
            self._snapshot(node)
            return
        for user in self._users.get(node, ()):
            if (
                user.time < now
                and user not in seen
                and isinstance(user, formulas.POINTWISE)
                and user not in self._homes
            ):
                self._preserve(user, now, seen)


def _undefined(node: Node) -> bool:
    return isinstance(node, Full) and node.value is None


def _temporary(node: Node, dtype: dtypes.DType | None = None) -> Buffer:
    name = node.operator if isinstance(node, Map) else type(node).__name__.lower()
    if isinstance(node, Reduce):
        name = {"add": "sum", "multiply": "product"}.get(node.reducer, node.reducer)
    return Buffer(name, "workspace", dtypes.computed_as(node.dtype) if dtype is None else dtype, node.shape)


def split_axes(stage: Assign) -> Assign:
    """Splits axes that a reshape divides, so that indices are linear and vectors can be loaded whole."""
    for expr in (stage.target, *stage.expressions):
        for quotient in (atom for integer in expr.integers for atom in sym.atoms(integer)):
            if not isinstance(quotient, sym.Quotient) or not isinstance(step := quotient.right, int):
                continue
            for axis in stage.axes if stage.kind == "scan" else stage.variables:
                divisible = sym.known_divisor(axis.size) % step == 0 and axis.size != step
                if divisible and sym.coefficient(quotient.left, axis) in (1, -1):
                    high, low = sym.Var(axis.name, axis.size // step), sym.Var(axis.name, step)
                    return split_axes(stage.reindexed({axis: high * step + low}, {axis: (high, low)}))
    return stage
