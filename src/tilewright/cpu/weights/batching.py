"""Makes a loop's products of a few rows for all trips at once, where they need nothing from earlier trips."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Loop, Statement, assignments, transform
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access
from tilewright.passes.stages.allocation import private_to, touches
from tilewright.passes.stages.pieces import LEAST_TRIPS, changing_needs

# With this many strips of rows, a product already keeps the matrix unit busy.
FULL_STRIPS = 3
# Where only a run can tell the size of a batch, it is at most this many times that of the array it reads.
MOST_GROWTH = 16


def batch_over_trips(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    everywhere = functools.cache(lambda: touches(body))

    def change(loop: Statement) -> Iterable[Statement]:
        if not isinstance(loop, Loop) or loop.proceed or sym.typical(loop.stop) < LEAST_TRIPS:
            return [loop]
        products = [s for s in loop.body if isinstance(s, Assign) and _gains_rows(s, loop, machine)]
        return _batched(loop, products, private_to([loop], everywhere()), machine) if products else [loop]

    return transform(body, change)


def _batched(loop: Loop, products: list[Assign], own: set[Buffer], machine: Machine) -> Iterator[Statement]:
    counter, body, batches = loop.variable, list(loop.body), dict[Buffer, Buffer]()
    writers = Counter(stage.target.buffer for stage in assignments(body))
    for stage in products:
        each, trip = stage.target.buffer, Var(counter.name, sym.maximum(0, loop.stop))
        batch = Buffer(each.name, "workspace", each.dtype, (trip.size, *each.shape))
        is_bounded = _elements(batch) <= MOST_GROWTH * max(map(_elements, _walked(stage, counter)), default=0)
        size = batch.typical_bytes if is_bounded else batch.nbytes
        if each in own and writers[each] == 1 and size <= machine.shared.size // 2:
            batches[each] = batch
            body.remove(stage)
            whole = stage.replace(target=Element(batch, (counter, *stage.target.index)))
            yield whole.reindexed({counter: trip}, {}).replace(axes=(trip, *stage.axes))

    def move(element: Element) -> Element:
        batch = batches.get(element.buffer)
        return Element(batch, (counter, *element.index)) if batch else element

    yield loop.replace(body=transform(body, lambda s: [s.relocated(move)])) if batches else loop


def _walked(stage: Assign, counter: Var) -> Iterator[Buffer]:
    """The buffers of which each trip reads a new part, so that they are long where the loop is."""
    return (load.buffer for load in stage.loads if load.step(counter) not in (None, 0))


def _elements(buffer: Buffer) -> int:
    return buffer.typical_bytes // buffer.dtype.itemsize


def _gains_rows(stage: Assign, loop: Loop, machine: Machine) -> bool:
    """Whether the counter is all that changes, and only picks the few rows of one factor."""
    if stage.kind != "contract" or changing_needs(stage.value, stage, loop) != {loop.variable}:
        return False
    moving, *others = (factor for factor in access.factors(stage) if loop.variable in factor.free)
    rows = access.points(moving.free.intersection(stage.axes))
    return not others and rows < FULL_STRIPS * machine.matrix_tile[0]
