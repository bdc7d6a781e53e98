"""Overlaps memory with arithmetic: a tile's busiest pass asks for what the other passes will need."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Loop, Nest, Statement
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes import access


def prefetch_ahead(
    body: Iterable[Statement], step: Var | None, streamed: Collection[Buffer], machine: Machine
) -> tuple[Statement, ...]:
    """`step` is the variable that the next run of `body` will have one higher."""
    body = tuple(
        dataclasses.replace(s, body=prefetch_ahead(s.body, s.variable, streamed, machine))
        if isinstance(s, Loop)
        else s
        for s in body
    )
    nests = [statement for statement in body if isinstance(statement, Nest) and statement.order]
    if step is None or not nests:
        return body
    host = max(nests, key=_work)
    place, wanted = nests.index(host), list[Element]()
    for nest in nests[:place]:
        loads = (
            load.substituted({step: step + 1}) for s in nest.body for load in s.loads if step in load.free
        )
        wanted += _distant(loads, nest, host, machine)
    for nest in nests[place + 1 :]:
        wanted += _distant(
            (s.target for s in nest.body if s.target.buffer not in streamed), nest, host, machine
        )
    return tuple(
        dataclasses.replace(host, prefetch=tuple(dict.fromkeys(wanted))) if s is host else s for s in body
    )


def _work(nest: Nest) -> float:
    return access.points(nest.order) * (1 + ex.cost((stage.value for stage in nest.body), nest.order[-1]))


def _distant(elements: Iterable[Element], nest: Nest, host: Nest, machine: Machine) -> Iterator[Element]:
    """Those of the nest's elements that aren't in private memory yet, in the variables of `host`."""
    if [variable.size for variable in nest.order] != [variable.size for variable in host.order]:
        return
    room = machine.largest_private.size
    for element in elements:
        distant = element.buffer.space != "local" and element.buffer.typical_bytes > room
        fits = access.points(nest.order) * element.dtype.itemsize <= room // 2
        if distant and fits and not element.children and element.step(nest.order[-1]) == 1:
            yield element.substituted(dict(zip(nest.order, host.order, strict=True)))
