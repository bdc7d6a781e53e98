"""A tensor graph as statements, taken literally: each value in memory of its own, and nothing fused."""

from collections import defaultdict
from collections.abc import Iterator

from tilewright.ir import control, dependence, dtypes, formulas, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective, transfers
from tilewright.ir.levels import Signature, TileProgram
from tilewright.ir.statements import Allocate, Statement
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node


class Literal:
    """`homes` says where each node's value is. A subclass may add statements of its own to a node's."""

    def __init__(self, graph: tensor.Graph) -> None:
        self.graph, self.members = graph, dependence.members(graph)
        self.homes: dict[Node, Buffer] = {}
        self._readers = _readers(graph)

    def program(self) -> TileProgram:
        body = list(self.body(None))
        for buffer, node in self.graph.outputs:
            late = not all(sym.free(size) <= set(self.graph.sizes) for size in buffer.shape)
            body += [Allocate(buffer, buffer.span)] * late + [formulas.copy(node, buffer, self.read)]
        return TileProgram(Signature.of(self.graph), tuple(body))

    def read(self, node: Node, index: tuple[Int, ...]) -> ex.Expr:
        if node in self.homes:
            return formulas.load(self.homes[node], index)
        # Views are read through, so that a broadcast takes no memory.
        return formulas.element(node, index, self.read)

    def body(self, scope: tensor.Scope | None) -> Iterator[Statement]:
        for node in self.members[scope]:
            yield from self.statements(node)

    def statements(self, node: Node) -> Iterator[Statement]:
        match node:
            case tensor.View() | tensor.Full() | control.Carried():
                pass
            case control.Scalar() | control.Require():
                yield formulas.effect(node, self.read)
            case control.Control():
                yield from self._control(node)
            case control.Result(control.Control(parameters=parameters), place):
                self.homes[node] = self.homes[parameters[place]]
            case tensor.Input(buffer):
                self.homes[node] = buffer
                if any(buffer is written for written, _ in self.graph.outputs):
                    yield from self._copied(node, home := fresh_home(node))
                    self.homes[node] = home
            case Collective(source):
                start, finish = transfers(node)
                yield Allocate(start.target, node.size)
                yield from (*self._copied(source, start.source), start, finish)
                self.homes[node] = start.target
            case tensor.Update(base):
                yield from self._started(node, base, node)
                yield formulas.define(node, self.homes[node], self.read)
            case _:
                yield Allocate(home := fresh_home(node), node.size)
                yield formulas.define(node, home, self.read)
                self.homes[node] = home

    def _copied(self, node: Node, home: Buffer) -> Iterator[Statement]:
        yield Allocate(home, node.size)
        yield formulas.copy(node, home, self.read)

    def _started(self, node: Node, first: Node, user: Node) -> Iterator[Statement]:
        """Gives `node` a home that holds `first`. Copying at each update would make a loop quadratic."""
        if self._is_spent(first, user) and first.shape == node.shape:
            self.homes[node] = self.homes[first]
        else:
            self.homes[node] = fresh_home(node)
            yield from self._copied(first, self.homes[node])

    def _is_spent(self, node: Node, user: Node) -> bool:
        """Whether the node has memory of its own that nothing reads once `user` has begun."""
        if not isinstance(node, tensor.Update | control.Carried | control.Result) or node.scope != user.scope:
            return False
        readers = list(self._readers[node])
        if isinstance(user, control.Control):
            readers.remove(user)
            return all(r and r.time < user.time and not user.inner.encloses(r.scope) for r in readers)
        return all(reader and reader.time <= user.time for reader in readers)

    def _control(self, node: control.Control) -> Iterator[Statement]:
        for first, parameter in zip(node.initial, node.parameters, strict=True):
            yield from self._started(parameter, first, node)
        body = list(self.body(node.inner))
        # Results may read each other's parameters, so all are computed before any is passed on.
        passing = [
            (result, fresh_home(result), self.homes[parameter])
            for result, parameter in zip(node.results, node.parameters, strict=True)
            if self.homes.get(result) is not self.homes[parameter]
        ]
        body += [step for result, between, _ in passing for step in self._copied(result, between)]
        for result, between, home in passing:
            body.append(Allocate(home, result.size))
            body.append(formulas.copy(result, home, lambda _, index: formulas.load(between, index)))  # noqa: B023
        yield formulas.steer(node, tuple(body), self.read)


def fresh_home(node: Node) -> Buffer:
    stored = isinstance(node, tensor.Update | tensor.Input | control.Carried)
    return Buffer("value", "workspace", node.dtype if stored else dtypes.computed_as(node.dtype), node.shape)


def _readers(graph: tensor.Graph) -> dict[Node, list[Node | None]]:
    """What reads each node's memory, through any views, and once for each time. None is the caller."""
    readers: dict[Node, list[Node | None]] = defaultdict(list)
    for _, node in graph.outputs:
        readers[node].append(None)
    results: dict[tuple[Node, int], Node] = {}
    for node in reversed(graph.nodes()):
        for operand in node.operands:
            readers[operand] += readers[node] if isinstance(node, tensor.View) else [node]
        for parameter in node.parameters if isinstance(node, control.Control) else ():
            readers[parameter].remove(node)
        if isinstance(node, control.Result):
            twin = results.setdefault((node.control, node.place), node)
            for shared in (node, twin) if twin is not node else ():
                readers[shared].append(None)
    return readers
