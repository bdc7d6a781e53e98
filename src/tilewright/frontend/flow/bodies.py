"""One run of a traced loop's or branch's body, and what it does to the arrays around it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tilewright.composites import checks, guards
from tilewright.frontend.flow.session import current_session
from tilewright.frontend.flow.snapshots import reachable
from tilewright.frontend.integers import Integer
from tilewright.frontend.trace import Storage, current_trace, is_visible, require_active
from tilewright.frontend.traced import Traced, is_python_number
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.control import Carried
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node, Scope


class Body:
    """Its writes show only while it is `entered`, so a body can be dropped, or traced beside another.

    Each outer storage that it writes held `found`, and starts the body as one of `parameters`. Those that
    were `read_too_soon`, before the first write, gave what they held before the body instead.
    """

    def __init__(self) -> None:
        self.scope = Scope(tensor.current_scope())
        self.effects = checks.Effects()
        self.found: dict[Storage, Node] = {}
        self.parameters: dict[Storage, Node] = {}
        self.written: set[Storage] = set()
        self.outdated: set[Storage] = set()
        self.read_too_soon: set[Storage] = set()
        self._hidden: dict[Storage, Node] = {}
        self._start = sym.next_serial_number()

    @contextmanager
    def entered(self) -> Iterator[None]:
        trace = require_active(current_trace.get())
        outer, trace.journal = trace.journal, self
        self._swap(is_entering=True)
        try:
            with tensor.inside(self.scope), checks.collecting(self.effects):
                yield
        except Exception as error:
            current_session().escaped = error
            raise
        finally:
            self._swap(is_entering=False)
            trace.journal = outer

    def _swap(self, is_entering: bool) -> None:
        for storage, node in self._hidden.items():
            self._hidden[storage], storage.node = storage.node, node
        for storage in self.outdated:
            storage.is_outdated = is_entering

    def note_write(self, storage: Storage) -> None:
        """Even one that changes nothing counts, as what follows it reads the parameter."""
        self.written.add(storage)
        self.expect_write(storage)

    def expect_write(self, storage: Storage) -> None:
        if storage.scope is not self.scope and storage not in self.found:
            self.found[storage] = self._hidden[storage] = storage.node
            self.parameters[storage] = storage.node = Carried(storage.node.shape, storage.node.dtype)
            if storage.last_read > self._start:
                self.read_too_soon.add(storage)

    def note_outdated(self, storage: Storage) -> None:
        if storage.scope is not self.scope:
            self.outdated.add(storage)

    def left_in(self, storage: Storage) -> Node:
        """What the body leaves in a storage that it writes. Ask from outside."""
        return self._hidden[storage]

    def nodes(self, results: Iterable[Node]) -> list[Node]:
        """Those of the body's own nodes that its effects and `results` need, in order."""
        pending, seen = [*results, *self.effects], set()
        while pending:
            if (node := pending.pop()) not in seen and self.scope.encloses(node.scope):
                seen.add(node)
                pending += node.operands
        return sorted(seen, key=lambda node: node.time)


def rebuilt(
    nodes: Iterable[Node], replaced: Mapping[Node, Node], scopes: Mapping[Any, Any]
) -> dict[Node, Node]:
    """`replaced`, and a copy of each of `nodes` that uses those replacements and moves as `scopes` say."""
    copies = dict(replaced)
    for node in nodes:
        if node not in copies:
            with tensor.inside(scopes.get(node.scope, node.scope)), tensor.located(node.location):
                copies[node] = node.rebuilt(lambda operand: copies.get(operand, operand))
    return copies


class Outside:
    """The place of a loop or a branch. Make it before the bodies, and ask it between and after them."""

    def __init__(self) -> None:
        self._first_variable = sym.next_serial_number()

    def knows(self, value: Int) -> bool:
        return all(variable.order[1] < self._first_variable for variable in guards.without_example([value]))

    def can_use(self, value: object, outdated: Iterable[Storage] = ()) -> bool:
        """Whether the value holds nothing that exists only inside a body, or that a body has `outdated`."""
        traced = [part for part in reachable([value]) if issubclass(type(part), Traced)]
        storages = {part.storage for part in traced if issubclass(type(part), Tracer)}
        return storages.isdisjoint(outdated) and all(map(self._can_use_traced, traced))

    def _can_use_traced(self, value: Traced) -> bool:
        if type(value) is Integer:
            return self.knows(value.value)
        if not isinstance(value, Tracer):
            return is_python_number(value) and is_visible(value.node.scope)
        if value.region is None or not is_visible(value.storage.scope):
            return is_visible(value.storage.scope)
        map = value.region.map
        free = set(value.sizes).union(*(sym.free(entry) for entry in map.index)) - {*map.axes, *map.lookups}
        return all(self.knows(x) for x in free) and all(is_visible(x.scope) for x in value.region.positions)
