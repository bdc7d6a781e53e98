"""A tensor graph as statements, taken literally: each value in memory of its own, and nothing fused."""

from collections import defaultdict
from collections.abc import Iterator

from tilewright.ir import control, dtypes, formulas, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Allocate, Statement
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node


def literal_statements(graph: tensor.Graph) -> list[Statement]:
    members: dict[tensor.Scope | None, list[Node]] = defaultdict(list)
    for node in graph.nodes():
        members[node.scope].append(node)
    homes: dict[Node, Buffer] = {}

    def read(node: Node, index: tuple[Int, ...]) -> ex.Expr:
        if isinstance(node, tensor.Input) and node not in homes:
            return formulas.load(node.buffer, index)
        # Views are read through, so that a broadcast takes no memory.
        return formulas.load(homes[node], index) if node in homes else formulas.element(node, index, read)

    def fresh(node: Node) -> Buffer:
        stored = isinstance(node, tensor.Update | tensor.Input | control.Carried)
        return Buffer(
            "value", "workspace", node.dtype if stored else dtypes.computed_as(node.dtype), node.shape
        )

    def copied(node: Node, home: Buffer) -> Iterator[Statement]:
        yield Allocate(home, node.size)
        yield formulas.copy(node, home, read)

    def steer(node: control.Control) -> Iterator[Statement]:
        homes.update({parameter: fresh(parameter) for parameter in node.parameters})
        for first, parameter in zip(node.initial, node.parameters, strict=True):
            yield from copied(first, homes[parameter])
        body = list(statements(node.inner))
        # Results may read each other's parameters, so all are computed before any is passed on.
        passing = [(result, fresh(result)) for result in node.results]
        body += [step for result, home in passing for step in copied(result, home)]
        for (result, home), parameter in zip(passing, node.parameters, strict=True):
            body.append(Allocate(homes[parameter], result.size))
            body.append(formulas.copy(result, homes[parameter], lambda _, index: formulas.load(home, index)))  # noqa: B023
        yield formulas.steer(node, tuple(body), read)

    def statements(scope: tensor.Scope | None) -> Iterator[Statement]:
        for node in members[scope]:
            match node:
                case tensor.View() | tensor.Full() | control.Carried():
                    pass
                case control.Scalar() | control.Require():
                    yield formulas.effect(node, read)
                case control.Control():
                    yield from steer(node)
                case control.Result(control.Control(parameters=parameters), place):
                    homes[node] = homes[parameters[place]]
                case tensor.Input():
                    yield from copied(node, home := fresh(node))
                    homes[node] = home
                case _:
                    home = fresh(node)
                    yield from (
                        copied(node.base, home)
                        if isinstance(node, tensor.Update)
                        else [Allocate(home, node.size)]
                    )
                    yield formulas.define(node, home, read)
                    homes[node] = home

    body = list(statements(None))
    for buffer, node in graph.outputs:
        late = not all(sym.free(size) <= set(graph.sizes) for size in buffer.shape)
        body += [Allocate(buffer, buffer.span)] * late + [formulas.copy(node, buffer, read)]
    return body
