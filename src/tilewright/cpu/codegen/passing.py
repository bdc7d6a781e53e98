"""Finds the locals that only pass values on within a point of a nest, and so needn't be stored."""

from collections.abc import Iterable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Compound, Nest, Statement, written_by


def only_passing(body: Iterable[Statement]) -> frozenset[Buffer]:
    body = tuple(body)
    return frozenset(b for b in written_by(body) if b.space == "local").difference(_loaded(body))


def _loaded(body: Iterable[Statement]) -> Iterator[Buffer]:
    for statement in body:
        if not isinstance(statement, Nest):
            yield from (element.buffer for element in statement.accesses)
            yield from _loaded(statement.body if isinstance(statement, Compound) else ())
            continue
        yield from (e.buffer for e in ex.walk(statement.prefetch) if isinstance(e, Element))
        passed: set[Element] = set()
        for stage in statement.body:
            yield from (load.buffer for load in stage.loads if load not in passed)
            if stage.kind in ("map", "scan") and stage.target.free.issuperset(statement.order):
                passed.add(stage.target)
            else:
                yield stage.target.buffer
