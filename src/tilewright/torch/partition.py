"""Cuts a graph into as few compiled parts as its other operators allow.

Each node that computes gets a stage: odd stages are compiled, and even ones run in PyTorch. Views and
arithmetic on sizes are *free*: they have no stage, and are repeated wherever they are needed. So no view is
ever stored, and a result that is a view in eager mode is a true view here.
"""

import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from tilewright.torch import aten
from tilewright.torch.examples import is_dense, tensors_of

_COPY_IN_PLACE = torch.ops.aten.copy_.default


class Piece(NamedTuple):
    """`nodes` compute `outputs` from `weights`, which are seldom other tensors, and `inputs`."""

    weights: list[Node]
    inputs: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    device: torch.device


class Partition:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        nodes = [node for node in graph.nodes if not aten.is_idle(node)]
        self._places = {node: place for place, node in enumerate(nodes)}
        devices = [tensor.device for node in nodes for tensor in tensors_of(node)]
        self._device = next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
        self._reads_strides = any("as_strided" in str(node.target) for node in nodes)
        self._free: set[Node] = set()
        self._stages: dict[Node, int] = {}  # For a free node, the latest of those that it is made from.
        self._last_in_torch = self._last_collective = self._last = 0
        for node in nodes:
            self._stages[node] = self._stage_for(node)
            self._last = max(self._last, self._stages[node])
            if aten.is_collective(node):
                self._last_collective = self._stages[node]

    def _stage_for(self, node: Node) -> int:
        earliest = max((self._stages[source] for source in node.all_input_nodes), default=0)
        if aten.inner_graph(node):
            self._free.add(node)
        if node.op != "call_function":
            return 0
        if node.target is operator.getitem:
            if node.args[0] in self._free:
                self._free.add(node)
            return earliest
        is_compiled = self._is_compiled(node)
        if is_compiled and aten.is_free(node):
            self._free.add(node)
            return earliest
        if aten.writes(node):  # After all that read the old contents.
            earliest = self._last
        if aten.is_collective(node):  # In the order that every other rank has them in.
            earliest = max(earliest, self._last_collective)
        if is_compiled:
            return earliest | 1
        # In their own order, which random numbers depend on.
        self._last_in_torch = max(self._last_in_torch, earliest + earliest % 2)
        return self._last_in_torch

    def _is_compiled(self, node: Node) -> bool:
        if self._reads_strides and not (aten.is_free(node) or all(map(is_dense, tensors_of(node)))):
            return False  # Our results have no gaps.
        return aten.supports(node, self._device)

    def _computes(self, node: Node) -> bool:
        return node.op == "call_function" and node not in self._free

    @property
    def left_to_torch(self) -> list[Node]:
        """The operators on tensors that aren't compiled."""
        return [
            node
            for node, stage in self._stages.items()
            if self._computes(node) and stage % 2 == 0 and node.target is not operator.getitem
            if any(map(tensors_of, (node, *node.all_input_nodes)))
        ]

    @property
    def written(self) -> set[Node]:
        return {node.args[0] for node in self._stages if aten.writes(node)}

    def _sources(self, nodes: Iterable[Node]) -> set[Node]:
        """What `nodes` read, and all that the free ones among those are made from."""
        found: set[Node] = set()
        pending = list(nodes)
        while pending:
            unseen = [source for source in pending.pop().all_input_nodes if source not in found]
            found.update(unseen)
            pending += (source for source in unseen if source in self._free)
        return found

    def joined(self, compiled: Callable[[Piece], Any], weights: Collection[Node]) -> Graph:
        """A graph for PyTorch to run, which calls `compiled(piece)` with the piece's weights and inputs."""
        stages: list[list[Node]] = [[] for _ in range(self._last + 1)]
        for node, stage in self._stages.items():
            if node not in self._free and node.op != "output":
                stages[stage].append(node)
        stages.append([self._graph.output_node()])
        sources = list(map(self._sources, stages))
        shared = {node for read, own in zip(sources, stages, strict=True) for node in read.difference(own)}
        graph, copies = Graph(), dict[Node, Node]()

        def copy_of(node: Node) -> Node:
            if node not in copies:
                is_in_place = node.target is _COPY_IN_PLACE and self._stages[node] % 2
                copies[node] = copy_of(node.args[0]) if is_in_place else graph.node_copy(node, copy_of)
            return copies[node]

        for number, (nodes, read) in enumerate(zip(stages, sources, strict=True)):
            if number % 2 == 0 or number > self._last:
                # Inputs come first, whatever their order among the operators.
                for node in sorted(nodes, key=lambda node: node.op != "placeholder"):
                    copy_of(node)
                continue
            given = self._in_order(read.difference(nodes, self._free))
            piece = Piece(
                [node for node in given if node in weights],
                [node for node in given if node not in weights],
                self._in_order({*nodes, *(read & self._free)}),
                [node for node in nodes if node in shared and node.target is not _COPY_IN_PLACE],
                self._device,
            )
            arguments = tuple(tuple(map(copy_of, group)) for group in (piece.weights, piece.inputs))
            results = graph.call_function(compiled(piece), arguments)
            for place, node in enumerate(piece.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, place))
        return graph

    def _in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._places.__getitem__)
