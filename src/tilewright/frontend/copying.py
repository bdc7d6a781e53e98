"""Copies that NumPy makes for most sizes, but not for all.

`x.T.ravel()` is a view where `x` has one row. That shows only if either array is written, so the question
waits until then.
"""

import functools
import itertools
import weakref
from collections.abc import Iterator

from tilewright.composites import guards
from tilewright.frontend.diagnostics import user_location
from tilewright.frontend.layouts import Layout
from tilewright.frontend.trace import NeedsFixedSizes
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Shape


def as_copy(x: Tracer, copy: Tracer, layout: Layout, shape: Shape | None = None) -> Tracer:
    """`copy`, made because `layout` has no view of this `shape`. Without a shape, because it isn't dense."""
    if any(isinstance(number, sym.Sym) for number in (*layout.shape, *layout.strides, *(shape or ()))):
        is_copied = functools.partial(_is_copied, layout, shape, user_location())
        # A write to `x` can't show in a copy that nothing holds any more.
        x.storage.doubts.append((weakref.ref(copy.storage), is_copied))
        copy.storage.doubts.append((lambda: x.storage, is_copied))
    return copy


def _is_copied(layout: Layout, shape: Shape | None, place: object) -> bool:
    """Guards the sizes so that NumPy copies too. False if only the run can tell."""
    for conditions in _obstacles(layout, shape):
        is_met = (guards.proved(c) if (n := guards.example(c)) is None else n >= 0 for c in conditions)
        if all(is_met) and all(map(guards.presume, conditions)):
            return True
    if guards.without_example([*layout.shape, *layout.strides, *(shape or ())]):
        return False
    raise NeedsFixedSizes(f"whether the array made at {place} is a view depends on its sizes")


def _obstacles(layout: Layout, shape: Shape | None) -> Iterator[list[Int]]:
    """Each list rules out a view, if none of its integers is negative."""
    axes = [(size, stride) for size, stride in zip(*layout, strict=True) if size != 1]
    if shape is None and axes:
        yield [axes[-1][0] - 2, _differs(axes[-1][1], 1)]
    cuts = [sym.product(shape[:place]) for place in range(1, len(shape))] if shape else []
    for place, ((size, stride), (inner_size, inner_stride)) in enumerate(itertools.pairwise(axes), 1):
        outer = sym.product(size for size, _ in axes[:place])
        are_merged = [_differs(outer, cut) for cut in cuts]
        yield [size - 2, inner_size - 2, _differs(stride, inner_size * inner_stride), *are_merged]


def _differs(left: Int, right: Int) -> Int:
    return sym.maximum(left - right, right - left) - 1
