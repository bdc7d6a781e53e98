"""Checks the promise of `tw.parallel`: no iteration writes what another reads or writes."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Location
from tilewright.ir import control, tensor
from tilewright.ir.dtypes import Array
from tilewright.ir.evaluator import Visit
from tilewright.ir.expressions import Element
from tilewright.ir.interpreter import Memory, Values, at_every_point, integer
from tilewright.ir.literal import Literal
from tilewright.ir.statements import Assign, Statement
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Graph, Node
from tilewright.passes.graph.rewriting import users
from tilewright.passes.graph.simplify import lineage
from tilewright.verification.calls import Call
from tilewright.verification.verdicts import VerificationError, scoped


def parallel_loops(graph: Graph) -> list[control.Loop]:
    return [node for node in graph.nodes() if isinstance(node, control.Loop) and node.independent]


def check_promises(call: Call, graph: Graph) -> None:
    """Raises VerificationError at the first conflict."""
    watched = _Watched(graph)
    with contextlib.suppress(Exception):  # The program's own errors are compared elsewhere.
        call.on_copies(watched.program())
    if watched.conflict:
        raise watched.conflict


class _Access(NamedTuple):
    trip: int
    verb: str
    location: Location | None


class _Shadow:
    """For each element of a value that a parallel loop carries, the accesses that wrote and first read it.

    `versions` are the nodes that stand for that value within a trip.
    """

    def __init__(self, loop: control.Loop, place: int, readers: dict[Node, list[Node]]) -> None:
        self.loop, self.place, self.parameter = loop, place, loop.parameters[place]
        self.origin = _origin(self.parameter, readers)
        self.versions = _versions(self.parameter, loop.results[place], readers)
        # A write through a mask reads and stores every element, so only those that change can count.
        self.is_masked = any(map(_is_masked_write, self.versions))
        self._accesses: list[_Access] = []
        self._marks = {verb: np.empty(0, np.int64) for verb in ("writes", "reads")}
        self._loop_start = self._trip_start = 0

    def begin(self, _: Memory, variables: dict[Var, Any]) -> None:
        self._trip_start = len(self._accesses)
        if variables[self.loop.variable] == 0:
            self._loop_start = self._trip_start

    def touch(self, addresses: Array, access: _Access) -> tuple[int, _Access] | None:
        """Notes an access, and gives an address at which it meets one of an earlier trip."""
        if (needed := addresses.max(initial=-1) + 1) > (room := len(self._marks["reads"])):
            self._marks = {
                k: np.pad(x, (0, needed + room), constant_values=-1) for k, x in self._marks.items()
            }
        for verb in {"reads": ["writes"], "writes": ["writes", "reads"], "sets": []}[access.verb]:
            marks = self._marks[verb][addresses]
            if len(met := np.flatnonzero((marks >= self._loop_start) & (marks < self._trip_start))):
                return int(addresses[met[0]]), self._accesses[marks[met[0]]]
        marks = self._marks["reads" if access.verb == "reads" else "writes"]
        if access.verb == "reads":  # Only the first reader is kept.
            addresses = addresses[marks[addresses] < self._loop_start]
        marks[addresses] = len(self._accesses)
        self._accesses.append(access)
        return None


class _Watched(Literal):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.conflict: VerificationError | None = None
        self._shadows: dict[tensor.Scope | None, list[_Shadow]] = defaultdict(list)
        self._open: list[_Shadow] = []
        readers = users(graph.nodes())
        for loop in parallel_loops(graph):
            places = (place for place in range(len(loop.parameters)) if place != loop.proceed)
            self._shadows[loop.inner] = [_Shadow(loop, place, readers) for place in places]

    def body(self, scope: tensor.Scope | None) -> Iterator[Statement]:
        outer, self._open = self._open, self._open + self._shadows[scope]
        yield from (Visit(shadow.begin) for shadow in self._shadows[scope])
        yield from super().body(scope)
        for shadow in self._shadows[scope]:
            # A variable that is bound anew may be set by every trip, as long as none reads an earlier one's.
            if not _only_updates(result := shadow.loop.results[shadow.place], shadow):
                yield Visit(functools.partial(self._rebind, shadow, result))
        self._open = outer

    def statements(self, node: Node) -> Iterator[Statement]:
        for statement in (statements := list(super().statements(node))):
            for shadow in self._open:
                homes = {self.homes[version] for version in shadow.versions if version in self.homes}
                elements = statement.loads
                if isinstance(statement, Assign) and statement.target.buffer in homes:
                    if isinstance(node, tensor.Update) and statement is statements[-1]:
                        elements = [*elements, statement.target]
                    elif isinstance(node, tensor.Update | control.Control):
                        continue  # This only moves the value to its next version's memory.
                if watched := [element for element in elements if element.buffer in homes]:
                    yield Visit(functools.partial(self._access, shadow, node, statement, watched))
            yield statement

    def _access(
        self,
        shadow: _Shadow,
        node: Node,
        statement: Statement,
        elements: list[Element],
        memory: Memory,
        variables: dict[Var, Any],
    ) -> None:
        scope, shape = Values(memory, variables), list[int]()
        if isinstance(statement, Assign):
            scope, shape = at_every_point(statement, memory, variables)
        for place, element in enumerate(elements if min(shape, default=1) > 0 else ()):
            writes = (
                isinstance(statement, Assign) and element is statement.target and place == len(elements) - 1
            )
            addresses = np.asarray(scope.integer(element.address))
            if shadow.is_masked:
                old, new = scope.value(element), scope.value(statement.values[0] if writes else element)
                changed = (old != new) & ((old == old) | (new == new))
                addresses = np.broadcast_to(addresses, changed.shape)[changed]
            self._note(shadow, addresses.ravel(), "writes" if writes else "reads", node, variables)

    def _rebind(self, shadow: _Shadow, result: Node, _: Memory, variables: dict[Var, Any]) -> None:
        if not shadow.is_masked and shadow.loop.proceed is None:
            self._note(shadow, np.arange(integer(result.size, variables)), "sets", result, variables)

    def _note(
        self, shadow: _Shadow, addresses: Array, verb: str, node: Node, variables: dict[Var, Any]
    ) -> None:
        later = _Access(variables[shadow.loop.variable], verb, node.location)
        if met := shadow.touch(addresses, later):
            self.conflict = _conflict(shadow, met[0], met[1], later, variables)
            raise self.conflict


def _earlier(node: Node) -> list[Node]:
    """The values whose memory the node may stand for."""
    match node:
        case tensor.Update(base):
            return [base]
        case control.Result(control.Control() as inner, place):
            return [inner.initial[place], inner.parameters[place], inner.results[place]]
        case tensor.Map("where", (_, _, kept)):
            return [kept]
    return []


def _initial(parameter: Node, readers: dict[Node, list[Node]]) -> Node:
    owner = next(
        r for r in readers[parameter] if isinstance(r, control.Control) and r.inner is parameter.scope
    )
    return owner.initial[owner.parameters.index(parameter)]


def _origin(node: Node, readers: dict[Node, list[Node]]) -> Node:
    """The argument, or the operation that made the array."""
    first = lineage(node)[-1]
    return _origin(_initial(first, readers), readers) if isinstance(first, control.Carried) else first


def _versions(parameter: Node, result: Node, readers: dict[Node, list[Node]]) -> set[Node]:
    """The parameter, and what is made by writing in it on the way to the result."""
    behind, pending = set[Node](), [result]
    while pending:
        if (node := pending.pop()) not in behind:
            behind.add(node)
            pending += _earlier(node)
    versions = {parameter}
    for node in sorted(behind, key=lambda node: node.time):
        sources = [_initial(node, readers)] if isinstance(node, control.Carried) else _earlier(node)[:1]
        if not versions.isdisjoint(sources):
            versions.add(node)
    return versions


def _only_updates(node: Node, shadow: _Shadow) -> bool:
    """Whether no path to the node binds the variable anew."""
    pending, seen = [node], {shadow.parameter}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += _earlier(node)
    return seen <= shadow.versions


def _is_masked_write(node: Node) -> bool:
    match node:
        case tensor.Update(base, tensor.Map("where", (_, _, kept)), map):
            return kept is base or (
                isinstance(kept, tensor.View) and kept.source is base and kept.map.same_as(map)
            )
    return isinstance(node, tensor.Map)


def _conflict(
    shadow: _Shadow, address: int, earlier: _Access, later: _Access, variables: dict[Var, Any]
) -> VerificationError:
    loop, origin = shadow.loop, shadow.origin
    shape = [int(integer(size, variables)) for size in shadow.parameter.shape]
    index = [address] if len(shape) == 1 else list(map(int, np.unravel_index(address, shape)))
    element = f"element {index} of the array" if index else "the value"
    if earlier.verb == "sets":
        element = "a variable that is carried from one to the next"
    elif isinstance(origin, tensor.Input):
        element = f"{origin.buffer.name}{index or [...]}"
    elif origin.location:
        element += f" made at {origin.location.brief}"
    message = f"iterations {earlier.trip} and {later.trip} of tw.parallel conflict over {element}"
    lines = [scoped(loop.location, message)]
    lines += (scoped(each.location, f"iteration {each.trip} {each.verb} it") for each in (earlier, later))
    return VerificationError("\n".join(lines), "tw.parallel", later.verb.removesuffix("s"), later.location)
