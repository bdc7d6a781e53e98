"""The sizes of Triton's tensors, which are powers of two, and limits on what isn't known before a launch."""

import math
from collections.abc import Callable, Iterable

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Var

# The most elements that one value may keep in a core's registers, and that a factor may bring to `tl.dot`.
LARGEST_TILE, LARGEST_FACTOR = 32768, 16384
# What a statement takes at a time, where it must loop over its points.
CHUNK = 4096
# `tl.dot` needs this many terms, of 16 bits or more.
LEAST_TERMS = 16
# Four warps drive the tensor cores together, on this many rows at once. It pays to give each so many sums.
GROUP, ROWS, GROUP_SUMS = 4, 64, 64 * 128
# Memory whose size depends on data is reserved at its limit, unless that is likely to pass this.
LARGEST_RESERVED_BYTES = 1 << 30


def padded(size: Int) -> int:
    return 1 << max(0, sym.most(size) - 1).bit_length()


def padded_points(sizes: Iterable[Int]) -> int:
    return math.prod(map(padded, sizes))


def ceiling(value: Int, is_known: Callable[[Var], bool]) -> Int:
    """An upper limit on `value` that uses only known variables. It may be far too large."""
    return _limit(value, is_known, True)


def reserved(nbytes: Int, is_known: Callable[[Var], bool]) -> Int | None:
    """Room enough for `nbytes`, whatever the unknown variables are. None if that is too much to ask for."""
    limit = ceiling(nbytes, is_known)
    return limit if limit == nbytes or sym.typical(limit) <= LARGEST_RESERVED_BYTES else None


def _limit(value: Int, is_known: Callable[[Var], bool], upper: bool) -> Int:
    if all(map(is_known, sym.free(value))):
        return value
    parts: list[Int] = []
    for monomial, factor in sym.terms(value).items():
        if len(monomial) > 1 and any(atom.bounds[0] < 0 for atom in monomial):
            parts.append(_number(sym.product(monomial) * factor, upper))
        else:
            limits = (_of_atom(atom, is_known, upper == (factor > 0)) for atom in monomial)
            parts.append(sym.product(limits) * factor)
    return (sym.minimum if upper else sym.maximum)(sym.total(parts), _number(value, upper))


def _of_atom(atom: sym.Atom, is_known: Callable[[Var], bool], upper: bool) -> Int:
    match atom:
        case _ if all(map(is_known, atom.free)):
            return atom
        case Var(extent=extent) if upper and extent is not None:
            return sym.maximum(_limit(extent - 1, is_known, upper), _number(atom, False))
        case sym.Minimum(left, right):
            return sym.minimum(_limit(left, is_known, upper), _limit(right, is_known, upper))
        case sym.Quotient(left, int(right)):
            return _limit(left, is_known, upper) // right
    return _number(atom, upper)


def _number(value: Int, upper: bool) -> int:
    return int(max(-(1 << 62), min(sym.bounds(value)[upper], 1 << 62)))
