"""Finds where values belong in a sorted row, with no branch, so that vectors can search for many at once."""

import functools
import math
from collections.abc import Callable

from tilewright.composites import elementwise as el
from tilewright.composites import indexing, reductions, sizes, views
from tilewright.composites.arithmetic import isnan
from tilewright.composites.checks import record
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.control import Carried, Loop, Result
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Full, Node, Scope, current_scope, inside

# In a row no longer than this, comparing with every element is quicker than looking some up.
FEW_ELEMENTS = 24
# A row of unknown length takes a loop, each of whose trips is one pass over the values.
HALVINGS_PER_TRIP = 4


def search(row: Node, values: Node, after_equals: bool) -> Node:
    """How many elements of `row` sort before each of `values`."""
    length = row.size
    narrow = I32 if sizes.fits(length + 1, I32) else I64
    if sym.most(length) <= FEW_ELEMENTS:
        before = _sorts_before(views.expand_dims(row, range(1, values.ndim + 1)), values, after_equals)
        return el.cast(reductions.reduce("add", el.cast(before, narrow), [0]), I64)

    def halve(counts: Node, halvings: Int) -> Node:
        """Each answer is at least its count, and at most `length >> halvings` more."""
        doubt = el.cast(el.apply("right_shift", sizes.as_node(length), halvings), narrow)
        further = el.add(counts, el.apply("right_shift", el.add(doubt, 1), 1))
        met = indexing.take(row, el.cast(el.maximum(el.subtract(further, 1), 0), I64), 0)
        return el.where(_sorts_before(met, values, after_equals), further, counts)

    return el.cast(_for_each_bit(length, halve, Full(0, values.shape, narrow)), I64)


def _sorts_before(element: Node, value: Node, or_equal: bool) -> Node:
    if not dtypes.is_float(value.dtype):
        return el.apply("less_equal" if or_equal else "less", element, value)
    if or_equal:
        return el.either(el.less_equal(element, value), isnan(value))
    return el.invert(el.either(el.less_equal(value, element), isnan(element)))


def _for_each_bit(number: Int, step: Callable[[Node, Int], Node], start: Node) -> Node:
    """Takes a step for each bit of `number`. If that is symbolic and not 0, a few more may follow."""
    if isinstance(number, int):
        return functools.reduce(step, range(number.bit_length()), start)
    examples = min(sym.most(number), sym.LARGEST_SIZE), sym.typical(number)
    most, typical = (math.ceil(n.bit_length() / HALVINGS_PER_TRIP) for n in examples)
    reached = (sym.minimum(number // 2 ** (HALVINGS_PER_TRIP * trip), 1) for trip in range(most))
    trip = Var("trip", sizes.read(sizes.as_node(sym.total(reached)), 0, most + 1, typical))
    with inside(body := Scope(current_scope())):
        carried: Node = Carried(start.shape, start.dtype)
        bits = [HALVINGS_PER_TRIP * trip + place for place in range(HALVINGS_PER_TRIP)]
        result = functools.reduce(step, bits, carried)
    record(loop := Loop(body, (start,), (carried,), (result,), (), trip))
    return Result(loop, 0, start.shape)
