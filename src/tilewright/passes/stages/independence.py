"""Proves that the runs of a loop don't conflict, so that they may become parallel tasks."""

from collections.abc import Collection

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, lookups_in
from tilewright.ir.statements import Allocate, Let, Loop, Statement, walk, written_by
from tilewright.ir.symbolic import Int, Var


def is_parallel(loop: Loop, private: Collection[Buffer]) -> bool:
    """Each run has `private` buffers to itself."""
    statements = list(walk(loop.body))
    shared = written_by(loop.body).difference(private)
    if loop.proceed or any(isinstance(s, Allocate) and s.buffer in shared for s in statements):
        return False
    inner = {variable for statement in statements for variable in statement.binds}
    for buffer in shared:
        accesses = [element for s in statements for element in s.accesses if element.buffer is buffer]
        # The user's word can't cover a value that every run rebinds.
        promised = loop.independent and all(_moves(element, loop, statements) for element in accesses)
        dimensions = range(len(buffer.shape))
        if not promised and not any(
            _apart([e.index[d] for e in accesses], loop.variable, inner) for d in dimensions
        ):
            return False
    return True


def _moves(element: Element, loop: Loop, statements: list[Statement]) -> bool:
    steering = {loop.variable, *(s.variable for s in statements if isinstance(s, Let | Loop))}
    return bool(element.children) or not steering.isdisjoint(element.free)


def _apart(entries: list[Int], counter: Var, inner: set[Var]) -> bool:
    """Whether, along one dimension, each run keeps within a window that moves by at least its own width."""
    slopes = {sym.coefficient(entry, counter) for entry in entries}
    if len(slopes) > 1 or (slope := slopes.pop()) is None or slope == 0 or any(map(lookups_in, entries)):
        return False
    if not inner.isdisjoint(sym.free(slope)):
        return False
    ends = [_ends(entry - slope * counter, counter, inner) for entry in entries]
    width = slope if sym.at_most(0, slope) else -slope
    return all(a and b and sym.at_most(a[1] - b[0] + 1, width) for a in ends for b in ends)


def _ends(offset: Int, counter: Var, inner: set[Var]) -> tuple[Int, Int] | None:
    """The least and the greatest value, in terms that are the same for every run."""
    fixed, moving = sym.split(offset, inner)
    if isinstance(moving, Var) and moving.low == 0 and sym.free(moving.size).isdisjoint({counter, *inner}):
        return fixed, fixed + moving.size - 1
    low, high = sym.bounds(moving)
    return (fixed + int(low), fixed + int(high)) if high - low < sym.LARGEST_SIZE else None
