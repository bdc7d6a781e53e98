"""If, Loop and Scan, which stay a branch or a loop in the program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tilewright.composites import sizes
from tilewright.errors import CompileError
from tilewright.frontend.flow.bodies import Body, Outside
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.traced import NeedsValue
from tilewright.frontend.tracer import Tracer
from tilewright.ir.control import Carried
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.symbolic import LARGEST_SIZE
from tilewright.layers import flow
from tilewright.layers.arrays import constructor, greater
from tilewright.onnx.table import operator
from tilewright.onnx.values import Listed, boxed, choose, entries_of, integer, known

Tensors: TypeAlias = tuple[Any, ...]
# From a trip's number and its state, to whether to go on, the next state, and one row of each output.
Step: TypeAlias = Callable[[Any, Tensors], tuple[Any, Tensors, Tensors]]

ENDLESS = 2**63 - 1
# A loop that may end at any trip starts with room for so many rows, and doubles that when it runs out.
FIRST_ROOM = 16

empty = constructor(np.empty)


def _truth(condition: Any) -> Any:
    """A Python bool where tracing can tell."""
    entries = entries_of(condition)
    return condition.reshape(()) if entries is None else bool(entries.item())


@operator("If")
def branch(condition: Any, then_branch: Callable[[], Tensors], else_branch: Callable[[], Tensors]) -> Any:
    """Where the arms can't both be compiled, as when they differ in rank, each outcome gets a program."""
    if not isinstance(truth := _truth(condition), bool):
        try:
            return flow.branch(truth, then_branch, else_branch)
        except NeedsValue:
            raise
        except CompileError as error:
            truth = known(truth, f"the branches can't both be compiled ({error}), so the condition")
    return then_branch() if truth else else_branch()


def _trial(step: Step, state: Tensors) -> tuple[bool, list[tuple[Tensors, Any]]]:
    """Traces a trip and drops it, to learn whether the outputs' shapes are known beforehand.

    It also gives each row's shape, with 0 for a size that only a trip can tell, and its dtype.
    """
    outside = Outside()
    with Body().entered():
        trip, *unknown = (
            Tracer.fresh(Carried(*form)) for form in [((), I64), *((x.sizes, x.dtype) for x in state)]
        )
        goes_on, _, rows = step(integer(trip), tuple(unknown))
    is_plain = all(outside.knows(size) for row in rows for size in row.sizes)
    shapes = [tuple(wrap(size) if outside.knows(size) else 0 for size in row.sizes) for row in rows]
    return goes_on is True and is_plain, [(shape, row.dtype) for shape, row in zip(shapes, rows, strict=True)]


def scan(count: Any, step: Step, state: Tensors, has_rows: bool = True) -> tuple[Tensors, Tensors]:
    """Makes at most `count` trips. Gives the last state, and the rows of each output stacked."""
    is_foreseen, forms = _trial(step, state) if has_rows else (False, [])
    is_counted = is_foreseen and not (type(count) is int and count >= LARGEST_SIZE)
    stacks = tuple(empty((count if is_counted else 0, *shape), dtype) for shape, dtype in forms)

    def trip(number: Any, carried: tuple[Tensors, Tensors]) -> tuple[Any, tuple[Tensors, Tensors]]:
        goes_on, state, rows = step(number, carried[0])
        grown = tuple(_with_room(stack, number, row) for stack, row in zip(carried[1], rows, strict=False))
        for stack, row in zip(stacks if is_counted else grown, rows, strict=True):
            sizes.same_shape([stack.sizes[1:], row.sizes], "a scan output changes its shape between trips")
            stack[number] = row
        return goes_on, (state, grown)

    trips, (state, grown) = flow.repeat(count, trip, (state, () if is_counted else stacks))
    return state, tuple(stack[:trips] for stack in (stacks if is_counted else grown))


def _with_room(stack: Any, place: Any, row: Any) -> Any:
    def grown() -> Any:
        first = functools.partial(empty, (FIRST_ROOM, *row.shape), row.dtype)
        return flow.branch(place == 0, first, lambda: np.concatenate([stack, stack]))

    return np.copy(flow.branch(place < stack.shape[0], lambda: stack, grown))


def _unrolled(count: int, step: Step, state: Tensors) -> tuple[Tensors, Tensors]:
    """A sequence's length must be known while compiling, so a loop that carries one is unrolled."""
    table = []
    for trip in range(count):
        goes_on, state, rows = step(trip, state)
        table.append(rows)
        if not known(goes_on, "the condition of a loop that carries a sequence"):
            break
    return state, tuple(map(np.stack, zip(*table, strict=True)))


@operator("Loop")
def loop(most: Any, condition: Any, *initial: Any, body: Callable[..., Tensors], outputs: int) -> Tensors:
    def step(trip: Any, state: Tensors) -> tuple[Any, Tensors, Tensors]:
        goes_on, *results = body(Listed(boxed(trip), I64), Listed(boxed(True), BOOL), *state)
        return (
            condition is None or _truth(goes_on),
            tuple(results[: len(state)]),
            tuple(results[len(state) :]),
        )

    if all(isinstance(x, Tracer) for x in initial):
        count = ENDLESS if most is None else greater(integer(most), 0)
        starts = condition is None or _truth(condition)
        count = (
            choose(starts, count, 0)
            if isinstance(starts, bool)
            else greater(integer(np.where(starts, count, 0)), 0)
        )
        state, stacks = scan(count, step, initial, has_rows=outputs > len(initial))
    else:
        purpose = "the trip count of a loop that carries a sequence"
        count = ENDLESS if most is None else np.ravel(known(most, purpose)).item()
        state, stacks = _unrolled(
            count if condition is None or np.all(known(condition, purpose)) else 0, step, initial
        )
    return *state, *stacks


@operator("Scan", since=9)
def scan_over(
    *inputs: Any,
    body: Callable[..., Tensors],
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Tensors:
    initial, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    sources = [
        np.moveaxis(x, axis, 0)[::way]
        for x, axis, way in _ways(scanned, scan_input_axes, scan_input_directions)
    ]
    sizes.same_shape([[unwrap(x.shape[0])] for x in sources], "the scanned inputs differ in length")

    def step(trip: Any, state: Tensors) -> tuple[Any, Tensors, Tensors]:
        results = body(*state, *(x[trip] for x in sources))
        return True, results[: len(state)], results[len(state) :]

    state, stacks = scan(sources[0].shape[0], step, initial)
    ways = _ways(stacks, scan_output_axes, scan_output_directions)
    return *state, *(np.moveaxis(x[::way], 0, axis) for x, axis, way in ways)


def _ways(tensors: Tensors, axes: Sequence[int], directions: Sequence[int]) -> list[tuple[Any, int, int]]:
    """Each tensor with its axis and its step."""
    steps = [-1 if backwards else 1 for backwards in directions or [0] * len(tensors)]
    return list(zip(tensors, axes or [0] * len(tensors), steps, strict=True))
