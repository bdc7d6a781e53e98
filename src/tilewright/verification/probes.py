"""Cuts a graph off at one of its values, which becomes its only result."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir import control, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.evaluator import Visit
from tilewright.ir.interpreter import Memory, integer
from tilewright.ir.literal import Literal
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Graph, IndexMap, Node
from tilewright.passes.graph.rewriting import controls, outwards, rewrite
from tilewright.steps import Output, Plan

OPERATIONS = (
    *(tensor.Iota, tensor.Map, tensor.View, tensor.Gather, tensor.Update, tensor.Checked),
    *(tensor.Reduce, tensor.Scan, tensor.Sort, tensor.Contract, control.Result),
)


class Probe(NamedTuple):
    """The result has a leading dimension for the trips of each loop among those `around` the value."""

    graph: Graph
    plan: Plan
    around: list[control.Control]


class Measured(Literal):
    """After a run, `room` has the shape of the probe of each operation that it reached."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.room: dict[Node, tuple[int, ...]] = {}
        self._controls = controls(graph.nodes())

    def around(self, node: Node) -> list[control.Control]:
        """The loops and branches that hold the node, outermost first."""
        return [self._controls[scope] for scope in outwards(node.scope) if scope is not None][::-1]

    def statements(self, node: Node) -> Iterator[Statement]:
        yield from super().statements(node)
        if isinstance(node, OPERATIONS):
            sizes = (*(counter + 1 for counter in _counters(self.around(node))), *node.shape)
            yield Visit(functools.partial(self._measure, node, sizes))

    def _measure(self, node: Node, sizes: tensor.Shape, _: Memory, variables: dict[Var, Any]) -> None:
        now = [max(1, int(integer(size, variables))) for size in sizes]
        self.room[node] = tuple(map(max, self.room.get(node, now), now))

    def probe(self, node: Node, plan: Plan) -> Probe:
        around, shape = self.around(node), self.room[node]
        last = around[0] if around else node
        effects = tuple(effect for effect in self.graph.effects if effect.time <= last.time)
        cut = dataclasses.replace(self.graph, outputs=(), effects=effects)
        if around:
            cut, value = _carried_out(cut, node, around, shape)
        else:
            value = node if node.shape == shape else _stored(node, tensor.Full(0, shape, node.dtype), [])
        buffer = Buffer("probe", "result", node.dtype, shape, sym.dense_strides(shape))
        output = Output(node.dtype, shape, np.empty(shape, node.dtype).strides)
        return Probe(
            dataclasses.replace(cut, outputs=((buffer, value),)),
            dataclasses.replace(plan, outputs=(output,), epilogue=(), reported=()),
            around,
        )


def _counters(around: list[control.Control]) -> list[Var]:
    return [each.variable for each in around if isinstance(each, control.Loop)]


def _stored(value: Node, base: Node, counters: list[Var]) -> Node:
    return tensor.Update(base, value, IndexMap.of(value.shape, lambda *index: (*counters, *index)))


def _carried_out(
    graph: Graph, node: Node, around: list[control.Control], shape: tuple[int, ...]
) -> tuple[Graph, Node]:
    """Each loop and branch around the node gets one more value to carry, which collects the node's."""
    entering: list[Node] = []
    leaving: list[Node] = []

    def rule(old: Node, new: Node) -> Node:
        if old is node:
            with tensor.inside(None):
                entering.append(tensor.Full(0, shape, node.dtype))
            for each in around:
                with tensor.inside(each.inner):
                    entering.append(control.Carried(shape, node.dtype))
            leaving.append(_stored(new, entering[-1], _counters(around)))
        elif old in around:
            parameter = entering.pop()
            more = {"initial": entering[-1], "parameters": parameter, "results": leaving.pop()}
            new = type(new)(**new.attributes() | {k: (*getattr(new, k), x) for k, x in more.items()})
            leaving.append(control.Result(new, len(old.parameters), shape))
        return new

    return rewrite(graph, rule), leaving[0]
