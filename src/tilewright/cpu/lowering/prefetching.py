"""Overlaps memory with arithmetic: while one pass works on a tile in the cache, it asks for the next tile."""

import dataclasses
from collections.abc import Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Loop, Nest, Statement
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes import access


def prefetch_ahead(body: tuple[Statement, ...], step: Var | None, machine: Machine) -> tuple[Statement, ...]:
    """`step` is the variable that the next run of `body` will have one higher."""
    body = tuple(
        dataclasses.replace(s, body=prefetch_ahead(s.body, s.variable, machine)) if isinstance(s, Loop) else s
        for s in body
    )
    nests = [statement for statement in body if isinstance(statement, Nest) and statement.order]
    if step is None or not nests:
        return body
    host = max(
        nests,
        key=lambda nest: (
            access.points(nest.order) * (1 + ex.cost((s.value for s in nest.body), nest.order[-1]))
        ),
    )
    ahead = dict.fromkeys(
        e for nest in nests[: nests.index(host)] for e in _next_loads(nest, host, step, machine)
    )
    return tuple(dataclasses.replace(host, prefetch=tuple(ahead)) if s is host else s for s in body)


def _next_loads(nest: Nest, host: Nest, step: Var, machine: Machine) -> Iterator[Element]:
    """What the nest will load from far away next time, in the variables of `host`."""
    if [variable.size for variable in nest.order] != [variable.size for variable in host.order]:
        return
    values = {step: step + 1, **dict(zip(nest.order, host.order, strict=True))}
    for load in (load for stage in nest.body for load in stage.loads):
        distant = (
            load.buffer.space != "local" and load.buffer.nbytes > machine.cores * machine.largest_private.size
        )
        near_enough = access.points(nest.order) * load.dtype.itemsize <= machine.largest_private.size // 2
        dense = not load.children and sym.coefficient(load.address, nest.order[-1]) == 1
        if distant and near_enough and dense and step in load.free:
            yield load.substituted(values)
