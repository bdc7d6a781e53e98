"""Cuts a box wherever a quotient or a minimum bends its address, until each piece is linear."""

import math
from collections.abc import Collection, Iterator

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Int, Minimum, Pair, Var
from tilewright.npu.copies.boxes import Box, Copier, MisalignedError, one_by_one, repeated


def linear_pieces(box: Box, copy: Copier) -> list[Statement]:
    """Only an axis of rows, whose step in the tile isn't 1, can be taken apart in any way."""

    def again(piece: Box) -> list[Statement]:
        return linear_pieces(piece, copy)

    bent = [axis for axis in box.axes if box.stride(axis) is None]
    if box.is_empty or not bent:
        return [] if box.is_empty else copy(box)
    for bend in _innermost_bends(box.address, box.axes):
        if len(axes := bend.free.intersection(box.axes)) == 1:
            (axis,) = axes
            cut = _at_minimum if isinstance(bend, Minimum) else _at_quotient
            if (statements := cut(box, axis, bend, again)) is not None:
                return statements
    if box.step(bent[0]) == 1:
        raise MisalignedError
    return one_by_one(box, bent[0], again)


def _innermost_bends(value: Int, axes: Collection[Var]) -> Iterator[Pair]:
    for atom in sym.atoms(value):
        if isinstance(atom, Pair) and not atom.free.isdisjoint(axes):
            yield from [*_innermost_bends(atom.left, axes), *_innermost_bends(atom.right, axes)] or [atom]


def _at_quotient(box: Box, axis: Var, bend: Pair, again: Copier) -> list[Statement] | None:
    """Either each remainder is a strided piece, or each quotient is a solid one: whichever are fewer."""
    slope, divisor, size = sym.coefficient(bend.left, axis), bend.right, axis.size
    if not isinstance(slope, int) or axis in sym.free(divisor):
        return None
    if isinstance(divisor, int) and (period := divisor // math.gcd(slope, divisor)) < sym.most(size):
        if sym.known_divisor(size) % period == 0:
            high, low = sym.axes_for([size // period, period])
            return again(box.reindexed(axis, high * period + low, high, low))
        if box.step(axis) != 1 and period**2 <= 2 * sym.most(size):
            return repeated(
                period, lambda r: again(box.part(axis, r, sym.ceil_divide(size - r, period), period))
            )
    return _by_quotient(box, axis, bend, slope, again)


def _by_quotient(box: Box, axis: Var, bend: Pair, slope: int, again: Copier) -> list[Statement] | None:
    if abs(slope) > 1 and not sym.at_most(abs(slope), bend.right):
        return None
    # A falling dividend is read as a rising one: x // d is -1 - (-1 - x) // d.
    start, divisor = box.corner(bend.left if slope > 0 else -1 - bend.left), sym.maximum(bend.right, 1)
    first = start // divisor

    def piece(number: Int) -> list[Statement]:
        low, high = (sym.ceil_divide((first + number + n) * divisor - start, abs(slope)) for n in (0, 1))
        quotient = first + number if slope > 0 else -1 - first - number
        return again(_between(box, axis, low, high, bend, quotient))

    return repeated((start + abs(slope) * (axis.size - 1)) // divisor - first + 1, piece)


def _at_minimum(box: Box, axis: Var, bend: Pair, again: Copier) -> list[Statement] | None:
    """One side is the lesser up to where the two cross, and the other from there on."""
    slope = sym.coefficient(bend.left - bend.right, axis)
    if not isinstance(slope, int) or slope == 0:
        return None
    early, late = (bend.left, bend.right) if slope > 0 else (bend.right, bend.left)
    crossing = sym.ceil_divide(box.corner(late - early), abs(slope))
    halves = (
        _between(box, axis, 0, crossing, bend, early),
        _between(box, axis, crossing, axis.size, bend, late),
    )
    return [statement for half in halves for statement in again(half)]


def _between(box: Box, axis: Var, low: Int, high: Int, bend: Pair, value: Int) -> Box:
    """The part of the box from `low` up to `high`, in which `bend` is known to be `value`."""
    low = sym.maximum(low, 0)
    straight = Box(box.axes, _replaced(box.address, bend, value), box.place)
    return straight.part(axis, low, sym.minimum(high, axis.size) - low)


def _replaced(value: Int, bend: Pair, by: Int) -> Int:
    def visit(atom: sym.Atom) -> Int:
        if atom is bend or not isinstance(atom, Pair):
            return by if atom is bend else atom
        return atom.combine(_replaced(atom.left, bend, by), _replaced(atom.right, bend, by))

    return sym.map_atoms(value, visit)
