"""Overlaps memory with arithmetic: a tile's busiest pass asks for what the other passes will need."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator

from tilewright.cpu.routines.panels import COMPANIONS
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, If, Let, Loop, Nest, Statement, free_variables, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.graph import bends
from tilewright.passes.stages import access, matrix, staging

# Enough to keep memory busy, and little enough to stay in the nearest cache.
BYTES_AHEAD = 4096


def prefetch_ahead(
    body: Iterable[Statement], step: Var | None, streamed: Collection[Buffer], machine: Machine
) -> tuple[Statement, ...]:
    """`step` is the variable that the next run of `body` will have one higher."""
    if step is not None:
        body = tuple(_with_next_factors(body, step, machine))
    body = tuple(
        s.replace(body=prefetch_ahead(s.body, s.variable if isinstance(s, Loop) else step, streamed, machine))
        if isinstance(s, Loop | If)
        else s
        for s in body
    )
    body = tuple(_with_companions(s, body[place + 1 :], streamed, machine) for place, s in enumerate(body))
    body = _with_upcoming(body, step, streamed, machine)
    return tuple(_with_picked_rows(s, machine) if isinstance(s, Nest) else s for s in body)


def _with_upcoming(
    body: tuple[Statement, ...], step: Var | None, streamed: Collection[Buffer], machine: Machine
) -> tuple[Statement, ...]:
    nests = [statement for statement in body if isinstance(statement, Nest) and _is_vector_loop(statement)]
    if step is None or not nests:
        return body
    host = max(nests, key=_work)
    place, wanted = nests.index(host), list[Element]()
    for nest in nests[:place]:
        loads = (
            load.substituted({step: step + 1}) for s in nest.body for load in s.loads if step in load.free
        )
        wanted += _distant(loads, nest, host, machine)
    wanted += _across_gaps(host, step, machine)
    walked = (load for s in host.body for load in s.loads if step in load.free and _walks_down(s, load))
    wanted += _distant((load.substituted({step: step + 1}) for load in walked), host, host, machine)
    unknown = {s.variable for s in body[body.index(host) :] if isinstance(s, Let)}
    for nest in nests[place + 1 :]:
        targets = (stage.target for stage in nest.body if stage.target.buffer not in streamed)
        wanted += _distant(
            (t for t in targets if unknown.isdisjoint(sym.free(t.address))), nest, host, machine
        )
    return tuple(
        dataclasses.replace(host, prefetch=tuple(dict.fromkeys(wanted))) if s is host else s for s in body
    )


def _across_gaps(nest: Nest, step: Var, machine: Machine) -> Iterator[Element]:
    """Where each step reads one short run of a long row, the hardware loses track at every step."""
    for load in (load for stage in nest.body for load in stage.loads if len(nest.order) == 1):
        run = access.points(nest.order)
        is_apart = run < access.stride(load, step) < math.inf and run * load.dtype.itemsize < BYTES_AHEAD
        if is_apart and access.is_far(load, machine) and load.step(nest.order[-1]) == 1 and not load.children:
            yield load.substituted({step: step + BYTES_AHEAD // (run * load.dtype.itemsize) + 1})


def _with_picked_rows(nest: Nest, machine: Machine) -> Nest:
    """Rows that an index picks out of a large table are asked for some way ahead, as no hardware could."""
    if not _is_vector_loop(nest):
        return nest
    *outer, vector = nest.order
    written, wanted = written_by(nest.body), list[Element]()
    for stage, load in ((s, load) for s in nest.body for load in s.accesses):
        picking = [v for v in outer if any(v in position.free for position in load.children)]
        is_known = not any(isinstance(e, Element) and e.buffer in written for e in ex.walk(load.children))
        is_large = load.buffer.typical_bytes > machine.largest_private.size
        if picking and is_known and load.step(vector) == 1 and is_large:
            # A reduction's loops run innermost, and are often too short to look ahead in.
            step = max(picking, key=lambda v: (v not in stage.over, outer.index(v)))
            inner = {*nest.order[outer.index(step) + 1 :], *stage.over} - {step}
            distance = -(-BYTES_AHEAD // (access.points(inner) * load.dtype.itemsize))
            wanted.append(load.substituted({step: sym.minimum(step + distance, step.size - 1)}))
    wanted += _beside_gathers(nest, machine)
    return nest.replace(prefetch=(*nest.prefetch, *dict.fromkeys(wanted))) if wanted else nest


def _beside_gathers(nest: Nest, machine: Machine) -> Iterator[Element]:
    """Scattered misses crowd out the hardware's own requests for the long arrays that are read in order."""
    vector, loads = nest.order[-1], [load for stage in nest.body for load in stage.loads]
    if any(load.children and load.step(vector) is None and access.is_far(load, machine) for load in loads):
        for load in loads:
            if (
                load.step(vector) == 1
                and not load.children
                and load.buffer.typical_bytes > machine.shared.size // 2
            ):
                yield load.substituted({vector: vector + BYTES_AHEAD // (2 * load.dtype.itemsize)})


def _is_vector_loop(nest: Nest) -> bool:
    return bool(nest.order) and nest.body[0].kind != "contract"


def _with_companions(
    product: Statement, later: Iterable[Statement], streamed: Collection[Buffer], machine: Machine
) -> Statement:
    """A product on panels fetches what the pass after it reads and writes beside it, such as a residual."""
    if not isinstance(product, Assign) or product.kind != "contract" or not matrix.packed_factor(product):
        return product
    uses = ((s, load) for nest in later if isinstance(nest, Nest) for s in nest.body for load in s.loads)
    stage, total = next((use for use in uses if use[1].buffer is product.target.buffer), (None, None))
    if stage is None or total is None:
        return product
    same = {
        own: at for own, at in zip(total.index, product.target.index, strict=True) if isinstance(own, Var)
    }
    fitting = [
        element.substituted(same)
        for element in stage.accesses
        if set(access.used(element, stage)) == same.keys() and not element.children
    ]
    known = set(free_variables([product])) | set(product.axes)
    companions = [
        element
        for element in dict.fromkeys(fitting)
        if access.is_far(element, machine) and element.buffer not in streamed
        if element.dtype.itemsize == total.dtype.itemsize and sym.free(element.address) <= known
        if staging.is_linear(element, product.axes) and element.step(product.axes[-1]) == 1
    ]
    return Nest(product.variables, (product,), tuple(companions[:COMPANIONS])) if companions else product


def _with_next_factors(body: Iterable[Statement], step: Var, machine: Machine) -> Iterator[Statement]:
    """A contraction asks early for its next factor, if a table picks it or it is walked down by columns."""
    upcoming: dict[Var, Int] = {step: step + 1}
    looked_up: set[Var] = set()

    def asking(product: Statement, is_nested: bool) -> Statement:
        if isinstance(product, Loop | If):
            return product.replace(body=tuple(asking(inner, True) for inner in product.body))
        if not isinstance(product, Assign) or product.kind != "contract" or matrix.packed_factor(product):
            return product
        factor = access.factors(product)[1]
        if not isinstance(factor, Element) or factor.children or not access.is_far(factor, machine):
            return product
        is_walked = not is_nested and step in factor.free and _walks_down(product, factor)
        if factor.free & looked_up or (is_walked and _has_few_rows(product, factor, machine)):
            return Nest(product.variables, (product,), (factor.substituted(upcoming),))
        return product

    for statement in body:
        if isinstance(statement, Let) and not statement.value.free.isdisjoint(upcoming):
            value = ex.Rewriter(upcoming, _within_bounds)(statement.value)
            # A guessed value is fit for a prefetch, which can't fault, but not for a load.
            if not any(isinstance(expr, Element) and expr.children for expr in ex.walk([value])):
                upcoming[statement.variable] = ex.as_integer(value, sym.LARGEST_SIZE)
                looked_up |= {statement.variable} if ex.lookups_in(upcoming[statement.variable]) else set()
        yield asking(statement, False)


def _walks_down(stage: Assign, load: Element) -> bool:
    """Whether each pass takes a part of every row, of rows too short for the hardware to follow."""
    apart = matrix.term_bytes(load, stage) if stage.reduces and stage.over else 0
    return load.dtype.itemsize < apart < matrix.FAR_BYTES


def _has_few_rows(product: Assign, factor: Element, machine: Machine) -> bool:
    """Whether it does too little with each element of the factor to hide the wait for it."""
    return access.points(v for v in product.axes if v not in factor.free) < 3 * machine.matrix_tile[0]


def _within_bounds(expr: ex.Expr) -> ex.Expr:
    if not isinstance(expr, Element):
        return expr
    pairs = zip(expr.index, expr.buffer.shape, strict=True)
    return Element(expr.buffer, tuple(sym.maximum(0, sym.minimum(entry, size - 1)) for entry, size in pairs))


def _work(nest: Nest) -> float:
    return access.points(nest.order) * (1 + ex.cost((stage.value for stage in nest.body), nest.order[-1]))


def _distant(elements: Iterable[Element], nest: Nest, host: Nest, machine: Machine) -> Iterator[Element]:
    """Those of the nest's elements that aren't in private memory yet, in the variables of `host`."""
    halos = [ours.size - theirs.size for ours, theirs in zip(nest.order, host.order, strict=False)]
    if len(nest.order) != len(host.order) or not all(isinstance(halo, int) and halo >= 0 for halo in halos):
        return
    room = machine.largest_private.size
    for element in elements:
        straight = (bends.straightened(entry, nest.order[-1])[0] for entry in element.index)
        element = Element(element.buffer, tuple(straight))
        fits = access.points(nest.order) * element.dtype.itemsize <= room // 2
        if (
            access.is_far(element, machine)
            and fits
            and not element.children
            and element.step(nest.order[-1]) == 1
        ):
            yield element.substituted(dict(zip(nest.order, host.order, strict=True)))
