"""Symbolic integers in Triton. Each is an int32 wherever its bounds allow, as those are much faster."""

from collections.abc import Callable

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int

# This leaves room for the lanes that lie past a tile's edge.
LARGEST_NARROW = 1 << 30


def _magnitude(value: Int) -> float:
    return max(map(abs, sym.bounds(value)))


def is_wide(value: Int) -> bool:
    """Whether its text is an int64."""
    if isinstance(value, sym.Sum):
        return sum(_magnitude(sym.from_terms({m: c})) for m, c in value.items) > LARGEST_NARROW or any(
            map(is_wide, sym.atoms(value))
        )
    return _magnitude(value) > LARGEST_NARROW


def resized(text: str, was_wide: bool, wide: bool) -> str:
    return text if was_wide == wide else f"{text}.to(tl.int{64 if wide else 32})"


def typed(number: int, wide: bool) -> str:
    return f"tl.full((), {number}, tl.int{64 if wide else 32})"


def polynomial(value: Int, name: Callable[[sym.Atom], str]) -> str:
    """Large terms are widened and added first, so that nothing overflows on the way."""
    if isinstance(value, int):
        return typed(value, True) if is_wide(value) else f"({value})"
    terms, pieces = sym.terms(value), []
    largest = LARGEST_NARROW / len(terms) if is_wide(value) else LARGEST_NARROW
    for monomial, factor in terms.items():
        atoms = sorted(monomial, key=is_wide, reverse=True)
        factors, was_wide = list(map(name, atoms)), any(map(is_wide, atoms))
        wide = was_wide or _magnitude(sym.from_terms({monomial: factor})) > largest or is_wide(factor)
        if factors:
            factors[0] = resized(factors[0], was_wide, wide)
            factors += [str(abs(factor))] * (abs(factor) != 1)
        elif wide:
            factors, factor = [typed(factor, True)], 1
        pieces.append((not wide, factor < 0, " * ".join(factors) or str(abs(factor))))
    text = "".join(f" {'-' if negative else '+'} {piece}" for _, negative, piece in sorted(pieces))
    return f"({text.removeprefix(' +').strip()})"


def pair(atom: sym.Pair, left: str, right: str) -> str:
    """A quotient or a minimum, from the text of its sides."""
    if isinstance(atom, sym.Minimum):
        text = f"tl.minimum({left}, {right})"
    elif sym.bounds(atom.left)[0] >= 0:
        text = f"({left} // {_positive(atom.right, right)})"
    else:
        left = typed(atom.left, is_wide(atom.left)) if isinstance(atom.left, int) else left
        text = f"floor_by_positive({left}, {_positive(atom.right, right)})"
    return resized(text, is_wide(atom.left) or is_wide(atom.right), is_wide(atom))


def _positive(divisor: Int, text: str) -> str:
    return text if sym.bounds(divisor)[0] > 0 else f"tl.maximum({text}, 1)"
