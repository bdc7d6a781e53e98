"""Tensors whose shapes depend on values. Each reads its length as an integer of the running program."""

from dataclasses import dataclass

from tilewright.composites import elementwise as el
from tilewright.composites import guards, indexing, reductions, sizes, sorting, views
from tilewright.composites.checks import checked
from tilewright.composites.ranges import limits
from tilewright.composites.views import Span
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap, Iota, Node, Scan

# With nothing else to go by, plan for a mask that keeps one element in this many.
TYPICAL_SPARSITY = 4


def _prefix(row: Node, length: Int) -> Node:
    return views.slice_along(row, 0, Span(0, length))


def _scatter(base: Node, positions: Node, values: Node, reducer: str | None = None) -> Node:
    return indexing.picking(base.shape, {0: positions}, 0).write(base, values, reducer)


def _greatest(counts: Node) -> Node:
    return el.maximum(reductions.reduce("maximum", counts, [0]), 0)


def _true_places(mask: Node) -> Node:
    """In C order. True element number k comes just after the last element with a running count of k."""
    size = mask.size
    narrow = I32 if sizes.fits(size, I32) else I64
    ones = el.cast(views.reshape(mask, (size,)), narrow)
    hint = sym.ceil_divide(size, TYPICAL_SPARSITY)
    count = sizes.read(reductions.reduce("add", ones, [0]), 0, size + 1, hint)
    # The mask is read twice, and memory that nothing wrote may hold something else the second time.
    running = el.cast(el.minimum(Scan("add", ones, 0), count), I64)
    following = el.cast(el.iota((size,), lambda i: i + 1), narrow)
    return el.cast(_prefix(_scatter(Full(0, (count + 1,), narrow), running, following), count), I64)


def nonzero(mask: Node) -> list[Node]:
    """Where the mask is true, as a row of positions for each axis."""
    places = _true_places(mask)
    axes = sym.axes_for(mask.shape)
    grids = [Iota(IndexMap(axes, (axis,))) for axis in axes]
    # Picked out of an iota, a position is plainly within its axis, so indexing with it needs no check.
    return [indexing.take(views.reshape(grid, (mask.size,)), places, 0) for grid in grids]


def _checked_sizes(x: Node, message: str) -> Node:
    x = el.cast(x, I64)
    return checked(x, el.both(el.less_equal(0, x), el.less(x, sym.LARGEST_SIZE)), ValueError, message)


def tally(bins: Node, length: Int, weights: Node | None = None) -> Node:
    """How often each of `length` bins is named, or the sum of the weights that go with it."""
    weights = weights or el.as_node(1, I64)
    return _scatter(Full(0, (length,), weights.dtype), bins, weights, "add")


def bincount(bins: Node, least_length: Int, weights: Node | None) -> Node:
    low, high = limits(bins := el.cast(bins, I64))
    if guards.proved(low) and guards.presume_within(high + 1, least_length):
        return tally(bins, least_length, weights)
    # Only the extremes are checked, so the bins need no checked copy.
    narrow = el.cast(bins, I32) if sizes.fits(low, I32) and sizes.fits(high, I32) else bins
    least, top = (el.cast(reductions.reduce(end, narrow, [0]), I64) for end in ("minimum", "maximum"))
    valid = el.both(el.less_equal(0, least), el.less(top, sym.LARGEST_SIZE))
    needed = checked(el.add(top, 1), valid, ValueError, "a value to count is negative, or too large")
    shortest = max(int(sym.bounds(least_length)[0]), 0)
    longest = min(max(sym.most(high) + 1, sym.most(least_length)), sym.LARGEST_SIZE)
    hint = sym.typical(least_length) or None
    return tally(bins, sizes.read(el.maximum(needed, least_length), shortest, longest + 1, hint), weights)


def repeat(x: Node, counts: Node, axis: int) -> Node:
    """Repeats each element along `axis` as often as its own count says."""
    message = "a count of repeats is negative, or too large"
    counts = views.broadcast_to(_checked_sizes(counts, message), (x.shape[axis],))
    # The sums are checked as well, so that none of them has wrapped round.
    ends = _checked_sizes(Scan("add", counts, 0), message)
    total = sizes.read(_greatest(ends), 0, sym.LARGEST_SIZE, sym.typical(counts.size))
    # A place's source is the number of runs that have ended by then.
    sources = Scan("add", _prefix(tally(ends, total + 1), total), 0)
    return indexing.take(x, el.minimum(sources, counts.size - 1), axis)


@dataclass(frozen=True)
class Distinct:
    """A row's distinct elements, in order. `inverse` says which of them each element of the row is."""

    values: Node
    first_positions: Node
    inverse: Node
    counts: Node


def distinct(row: Node, equal_nan: bool) -> Distinct:
    order = sorting.argsort(row, 0)
    ordered = indexing.take(sorting.keys(row) if equal_nan else row, order, 0)
    previous = views.view(ordered, IndexMap.of(row.shape, lambda i: [sym.maximum(i - 1, 0)]))
    is_first = el.either(el.equal(el.iota(row.shape, lambda i: i), 0), el.not_equal(ordered, previous))
    first_positions = indexing.take(order, nonzero(is_first)[0], 0)
    runs = el.subtract(Scan("add", el.cast(is_first, I64), 0), 1)
    values, counts = indexing.take(row, first_positions, 0), tally(runs, first_positions.size)
    return Distinct(values, first_positions, sorting.unsort(runs, order), counts)
