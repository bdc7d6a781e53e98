"""Symbolic integers: one normal form and one simplifier for shapes, indices and conditions.

An `Int` is a Python int or a `Sym`, which is a polynomial over atoms. Forms are interned, so `==`
asks whether two are the same expression; `at_most` asks what can be proved of their values.
There is no remainder atom: `x % n` is `x - n * (x // n)`, so digits recombine by plain addition.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from tilewright.ir.interning import Interned, remembered

Monomial: TypeAlias = "tuple[Atom, ...]"
Terms: TypeAlias = "dict[Monomial, int]"
Bounds: TypeAlias = tuple[float, float]
Substitution: TypeAlias = "Mapping[Var, Int]"

# No dimension is larger, which keeps every address within an int64.
LARGEST_SIZE = 1 << 48
# What to plan for when nothing is known of a size.
UNKNOWN_SIZE = 256
# A proof branches at each step, so it gives up after this many.
PROOF_STEPS = 8

next_serial_number = itertools.count().__next__


class Sym:
    """An integer that isn't known while compiling."""

    free: frozenset[Var]
    __array_ufunc__ = None

    @property
    def bounds(self) -> Bounds:
        raise NotImplementedError

    def substituted(self, values: Substitution) -> Int:
        raise NotImplementedError

    @remembered
    def __add__(self, other: Int) -> Int:
        return total((self, other))

    @remembered
    def __mul__(self, other: Int) -> Int:
        if isinstance(other, int):
            return self if other == 1 else from_terms({m: c * other for m, c in terms(self).items()})
        product: Terms = {}
        for (left, a), (right, b) in itertools.product(terms(self).items(), terms(other).items()):
            monomial = tuple(sorted(left + right, key=lambda atom: atom.order))
            product[monomial] = product.get(monomial, 0) + a * b
        return from_terms(product)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Int:
        return self * -1

    @remembered
    def __sub__(self, other: Int) -> Int:
        return dot((self, other), (1, -1))

    def __rsub__(self, other: Int) -> Int:
        return -self + other

    def __floordiv__(self, other: Int) -> Int:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return floor_divide(other, self)

    def __mod__(self, other: Int) -> Int:
        return self - self // other * other

    def __rmod__(self, other: Int) -> Int:
        return other - other // self * self

    def __bool__(self) -> bool:
        raise TypeError(f"the truth of {self} isn't known while compiling")

    def __repr__(self) -> str:
        return text(self)


Int: TypeAlias = int | Sym


class Atom(Sym):
    """A factor that the normal form can't take apart. `order` fixes its place among the others."""

    order: tuple[Any, ...]

    def text(self, name: Callable[[Atom], str]) -> str:
        return name(self)


@dataclass(eq=False, repr=False)
class Var(Atom):
    """A named integer from `low` up to, but not including, `extent`, and a multiple of `multiple`.

    Index variables and symbolic dimensions are both Vars. Two are the same only if they are one object.
    Shapes need variables with a finite extent. For the cost model, `hint` is a likely value, and one
    that is read `from_data` scatters around it.
    """

    name: str
    extent: Int | None = None
    low: int | None = 0
    multiple: int = 1
    hint: Int | None = None
    from_data: bool = False

    def __post_init__(self) -> None:
        self.order = (0, next_serial_number())
        self.free = frozenset((self,))

    @functools.cached_property
    def bounds(self) -> Bounds:
        low = -math.inf if self.low is None else self.low
        # An empty range runs nothing, so any non-empty bounds are right for it.
        return low, max(low, math.inf if self.extent is None else bounds(self.extent)[1] - 1)

    @property
    def size(self) -> Int:
        """The extent of an index variable, which always has one."""
        assert self.extent is not None
        return self.extent

    def substituted(self, values: Substitution) -> Int:
        return values.get(self, self)


@dataclass(eq=False, repr=False)
class Pair(Atom, metaclass=Interned):
    left: Int
    right: Int

    def __post_init__(self) -> None:
        self.order = (1, type(self).__name__, _order(self.left), _order(self.right))
        self.free = free(self.left) | free(self.right)

    def combine(self, left: Int, right: Int) -> Int:
        """The same operation on other operands."""
        raise NotImplementedError

    def substituted(self, values: Substitution) -> Int:
        return self.combine(substitute(self.left, values), substitute(self.right, values))


class Quotient(Pair):
    """`left // right`. `right` is never negative, and where it is 0 the value doesn't matter."""

    @functools.cached_property
    def bounds(self) -> Bounds:
        (low, high), (least, most) = bounds(self.left), bounds(self.right)
        least = max(least, 1)
        return _floor(low, most if low >= 0 else least), _floor(high, least if high >= 0 else most)

    def combine(self, left: Int, right: Int) -> Int:
        return floor_divide(left, 1 if right == 0 else right)

    def text(self, name: Callable[[Atom], str]) -> str:
        left, right = (
            f"({text(e, name)})" if isinstance(e, Sum) else text(e, name) for e in (self.left, self.right)
        )
        return f"({left} // {right})"


class Minimum(Pair):
    @functools.cached_property
    def bounds(self) -> Bounds:
        (a, b), (c, d) = bounds(self.left), bounds(self.right)
        low = min(a, c)
        # A tile's length, min(64, n - 64*t), is positive only because of how t's extent depends on n.
        for floor in (1, 0):
            if low < floor <= min(b, d) and at_most(floor, self.left) and at_most(floor, self.right):
                low = floor
        return low, min(b, d)

    def combine(self, left: Int, right: Int) -> Int:
        return minimum(left, right)

    def text(self, name: Callable[[Atom], str]) -> str:
        return f"min({text(self.left, name)}, {text(self.right, name)})"


@dataclass(eq=False, repr=False)
class Sum(Sym, metaclass=Interned):
    """Monomials with their coefficients, in order. The empty monomial is the constant."""

    items: tuple[tuple[Monomial, int], ...]

    def __post_init__(self) -> None:
        self.free = frozenset().union(*(atom.free for monomial, _ in self.items for atom in monomial))

    @functools.cached_property
    def bounds(self) -> Bounds:
        low, high = _interval(self.items)
        # Writing x // n as (x - r) / n, with r in [0, n), lets x cancel: that bounds remainders.
        pending: dict[Monomial, Any] = dict(self.items)
        slack: list[Any] = [0, 0]
        while quotients := [
            m[0]
            for m in pending
            if len(m) == 1 and isinstance(m[0], Quotient) and isinstance(m[0].right, int)
        ]:
            quotient = max(quotients, key=depth)
            assert isinstance(quotient.right, int)
            share = Fraction(pending.pop((quotient,)), quotient.right)
            for monomial, coefficient in terms(quotient.left).items():
                pending[monomial] = pending.get(monomial, 0) + share * coefficient
            slack[share < 0] -= share * (quotient.right - 1)
        if slack == [0, 0]:
            return low, high
        least, most = _interval((m, c) for m, c in pending.items() if c)
        return max(low, -_floor(-least - slack[0], 1)), min(high, _floor(most + slack[1], 1))

    def substituted(self, values: Substitution) -> Int:
        monomials = (product(substitute(atom, values) for atom in m) for m, _ in self.items)
        return dot(monomials, (c for _, c in self.items))


@remembered
def depth(value: Int) -> int:
    """How deeply its quotients nest. Work on an integer grows fast with this, so passes keep it small."""
    pairs = (atom for atom in atoms(value) if isinstance(atom, Pair))
    return max((isinstance(p, Quotient) + max(depth(p.left), depth(p.right)) for p in pairs), default=0)


def _floor(value: float, divisor: float) -> float:
    return value if abs(value) == math.inf else int(value // divisor)


def _interval(items: Iterable[tuple[Monomial, Any]]) -> Bounds:
    low = high = 0
    for monomial, coefficient in items:
        least = most = coefficient
        for atom in monomial:
            corners = [a * b if a and b else 0 for a in (least, most) for b in atom.bounds]
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


@remembered
def _order(value: Int) -> tuple[Any, ...]:
    return tuple((tuple(atom.order for atom in monomial), c) for monomial, c in terms(value).items())


def terms(value: Int) -> Terms:
    if isinstance(value, Sum):
        return dict(value.items)
    if isinstance(value, Atom):
        return {(value,): 1}
    assert isinstance(value, int), value
    return {(): value} if value else {}


def atoms(value: Int) -> list[Atom]:
    """The factors of the value's own terms, without those nested inside them."""
    return [atom for monomial in terms(value) for atom in monomial]


def from_terms(parts: Terms) -> Int:
    items = [item for item in parts.items() if item[1]]
    if not items:
        return 0
    if len(items) > 1:
        items.sort(key=lambda item: [atom.order for atom in item[0]] or [(9,)])
    elif not items[0][0]:
        return items[0][1]
    elif len(items[0][0]) == 1 == items[0][1]:
        return items[0][0][0]
    return Sum(tuple(items))


def total(values: Iterable[Int]) -> Int:
    parts: Terms = {}
    for value in values:
        for monomial, coefficient in terms(value).items():
            parts[monomial] = parts.get(monomial, 0) + coefficient
    return from_terms(parts)


def product(values: Iterable[Int]) -> Int:
    result: Int = 1
    for value in values:
        result = result * value
    return result


def dot(left: Iterable[Int], right: Iterable[Int]) -> Int:
    parts: Terms = {}
    for a, b in zip(left, right, strict=True):
        # Most strides are plain numbers, and their products need no normal form of their own.
        value, scale = (a, b) if isinstance(b, int) else (a * b, 1)
        for monomial, coefficient in terms(value).items():
            parts[monomial] = parts.get(monomial, 0) + coefficient * scale
    return from_terms(parts)


def free(value: Int) -> frozenset[Var]:
    return frozenset() if isinstance(value, int) else value.free


def bounds(value: Int) -> Bounds:
    """The least and greatest value, as exact ints or infinities."""
    return (value, value) if isinstance(value, int) else value.bounds


def most(value: Int) -> int:
    """The greatest value of a bounded integer, such as a tile's valid extent."""
    return int(bounds(value)[1])


def typical(value: Int) -> int:
    """A likely value, for choices that affect only speed. Index variables are taken at mid-range."""
    if isinstance(value, int):
        return value
    if isinstance(value, Sum):
        return sum(factor * math.prod(map(typical, monomial)) for monomial, factor in value.items)
    if isinstance(value, Pair):
        return static(value.combine(typical(value.left), typical(value.right)))
    if isinstance(value, Var) and value.hint is not None:
        return typical(value.hint)
    low, high = value.bounds
    extent = value.extent if isinstance(value, Var) else None
    middle = high // 2 if extent is None else (typical(extent) - 1) // 2
    return int(max(low, middle if middle < UNKNOWN_SIZE**3 else UNKNOWN_SIZE))


def changes_by_call(value: Int) -> bool:
    """Whether another call may find it far from its likely value. What data gives only scatters."""
    return any(variable.hint is not None and not variable.from_data for variable in free(value))


def static(value: Int) -> int:
    """The value of an integer that must be known while compiling."""
    if not isinstance(value, int):
        raise TypeError(f"{value} isn't known while compiling")
    return value


def substitute(value: Int, values: Substitution) -> Int:
    if isinstance(value, int) or value.free.isdisjoint(values):
        return value
    return value.substituted(values)


def map_atoms(value: Int, replace: Callable[[Atom], Int]) -> Int:
    """The value with the factors of its own terms replaced."""
    return total(product(map(replace, monomial)) * factor for monomial, factor in terms(value).items())


def map_leaves(value: Int, replace: Callable[[Atom], Int]) -> Int:
    """The value with each atom that has no integers inside it replaced."""

    def visit(atom: Atom) -> Int:
        if isinstance(atom, Pair):
            return atom.combine(map_leaves(atom.left, replace), map_leaves(atom.right, replace))
        return replace(atom)

    return map_atoms(value, visit)


def split(value: Int, variables: Collection[Var]) -> tuple[Int, Int]:
    """The terms that are free of `variables`, and the rest."""
    fixed = from_terms(
        {m: c for m, c in terms(value).items() if all(a.free.isdisjoint(variables) for a in m)}
    )
    return fixed, value - fixed


def known_divisor(value: Int) -> int:
    """The greatest number that provably divides the value (0 for zero)."""

    def of_atom(atom: Atom) -> int:
        if isinstance(atom, Minimum):
            return math.gcd(known_divisor(atom.left), known_divisor(atom.right))
        return atom.multiple if isinstance(atom, Var) else 1

    return math.gcd(*(c * math.prod(map(of_atom, m)) for m, c in terms(value).items()))


@remembered
def coefficient(value: Int, variable: Var) -> Int | None:
    """How much the value grows for each step of `variable`; None where that isn't constant."""
    if variable not in free(value):
        return 0
    parts: Terms = {}
    for monomial, factor in terms(value).items():
        users = [atom for atom in monomial if variable in atom.free]
        if users == [variable]:
            parts[tuple(atom for atom in monomial if atom is not variable)] = factor
        elif users:
            return None
    return from_terms(parts)


def extreme(value: Int, variables: Iterable[Var], greatest: bool) -> Int | None:
    """The least or greatest value as index variables cover their ranges; None unless it is linear in them."""
    for variable in variables:
        slope = coefficient(value, variable)
        if slope is None or (low_high := bounds(slope))[0] < 0 < low_high[1]:
            return None
        value = substitute(value, {variable: variable.size - 1 if (low_high[0] >= 0) == greatest else 0})
    return value


def at_most(left: Int, right: Int) -> bool:
    """Whether `left <= right` can be proved."""
    excess = left - right
    return excess <= 0 if isinstance(excess, int) else _never_positive(excess, PROOF_STEPS)


@remembered
def _never_positive(excess: Int, steps: int) -> bool:
    """Replaces one atom at a time by a limit on it, until plain bounds decide."""
    low, high = bounds(excess)
    if high <= 0 or low > 0 or steps == 0:
        return high <= 0
    factors = [
        (atom, from_terms({monomial[:place] + monomial[place + 1 :]: factor}))
        for monomial, factor in terms(excess).items()
        for place, atom in enumerate(monomial)
    ]
    # Newest first: an index variable is made after those that its extent depends on.
    for atom, slope in sorted(factors, key=lambda pair: _recency(pair[0]), reverse=True):
        least, greatest = bounds(slope)
        rising, others = least >= 0, excess - atom * slope
        if least < 0 < greatest:
            continue
        if isinstance(atom, Minimum):
            sides = (others + side * slope for side in (atom.left, atom.right))
            return (any if rising else all)(_never_positive(side, steps - 1) for side in sides)
        if isinstance(atom, Quotient):
            limits = _without_quotient(others, atom, slope, rising)
            return any(_never_positive(limit, steps - 1) for limit in limits)
        if isinstance(atom, Var) and isinstance(atom.extent, Sym) and rising:
            return _never_positive(others + _last(atom) * slope, steps - 1)
    return False


def _recency(atom: Atom) -> tuple[Any, ...]:
    return max((variable.order for variable in atom.free), default=()), atom.order


def _last(variable: Var) -> Int:
    """The variable's greatest value. It has a value at all, so an extent of `max(n, 0)` must be `n`."""
    if (sides := sides_of(variable.size, -1)) and variable.low is not None:
        for side, other in (sides, sides[::-1]):
            if bounds(other)[1] <= variable.low:
                return side - 1
    return variable.size - 1


def sides_of(value: Int, sign: int) -> tuple[Int, Int] | None:
    """The value as the lesser of two, or with a sign of -1 the greater, if it has a term of that kind."""
    for monomial, factor in terms(value).items():
        if factor == sign and len(monomial) == 1 and isinstance(atom := monomial[0], Minimum):
            return value + (atom.left - atom) * sign, value + (atom.right - atom) * sign
    return None


def _without_quotient(others: Int, quotient: Quotient, slope: Int, rising: bool) -> Iterator[Int]:
    """Integers of which each is positive wherever `others + quotient * slope` is."""
    left, right = quotient.left, quotient.right
    multiple = left if rising else left - right + 1
    whole, rest = _split_multiples(slope, right)
    if rest == 0:
        yield others + multiple * whole
        return
    yield (others - 1) * right + multiple * slope + 1
    if isinstance(right, Sym) and rising and bounds(left)[0] >= 0:
        yield others + left * slope


@remembered
def floor_divide(value: Int, divisor: Int) -> Int:
    """`value // divisor`, for a positive divisor."""
    if isinstance(divisor, int) and (isinstance(value, int) or divisor == 1):
        return value // divisor if isinstance(value, int) else value
    whole, rest = _split_multiples(value, divisor)
    if not isinstance(divisor, int):
        return whole if at_most(0, rest) and at_most(rest + 1, divisor) else whole + Quotient(rest, divisor)
    low, high = bounds(rest)
    if _floor(low, divisor) == _floor(high, divisor):
        return whole + int(_floor(low, divisor))
    parts = terms(rest)
    # (g*a + b) // (g*n) is (a + b // g) // n, which is simpler when b // g is constant.
    for common in sorted({math.gcd(c, divisor) for m, c in parts.items() if m} - {1}, reverse=True):
        coarse, fine = _split_multiples(rest, common)
        if isinstance(carried := floor_divide(fine, common), int):
            return whole + floor_divide(coarse + carried, divisor // common)
    for monomial, factor in parts.items():
        if (
            factor == 1
            and len(monomial) == 1
            and isinstance(inner := monomial[0], Quotient)
            and isinstance(inner.right, int)
        ):
            merged = inner.left + (rest - inner) * inner.right
            # Code computes in int64, so a dividend that fits mustn't grow past it.
            if _fits_int64(merged) and inner.right * divisor < 1 << 63:
                return whole + floor_divide(merged, inner.right * divisor)
    return whole + Quotient(rest, divisor)


def _fits_int64(value: Int) -> bool:
    return max(map(abs, bounds(value))) < 1 << 63


def _split_multiples(value: Int, divisor: Int) -> tuple[Int, Int]:
    """(a, b) such that `value == a * divisor + b`."""
    if len(terms(divisor)) != 1:
        # Long division by the first term, which is kept only if it leaves fewer terms.
        lead = from_terms(dict([*terms(divisor).items()][:1]))
        guess = _split_multiples(value, lead)[0] if lead != 0 else 0
        shorter = len(terms(left_over := value - guess * divisor)) < len(terms(value))
        return (guess, left_over) if shorter else (0, value)
    ((factors, scale),) = terms(divisor).items()
    whole: Terms = {}
    rest: Terms = {}
    for monomial, factor in terms(value).items():
        remaining = list(monomial)
        for atom in factors:
            if atom in remaining:
                remaining.remove(atom)
        if len(remaining) + len(factors) == len(monomial) and (factor % scale == 0 or not monomial):
            whole[tuple(remaining)], rest[monomial] = divmod(factor, scale)
        else:
            rest[monomial] = factor
    return from_terms(whole), from_terms(rest)


def ceil_divide(value: Int, divisor: Int) -> Int:
    return (value + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@remembered
def minimum(left: Int, right: Int) -> Int:
    for lesser, greater in (left, right), (right, left):
        # Tiles are sized by their bounds, so a limit stays where only a proof shows that it is needless.
        is_limit = isinstance(greater, int) and 1 < greater < bounds(lesser)[1]
        if not is_limit and at_most(lesser, greater):
            return lesser
    return Minimum(*sorted((left, right), key=_order))


def maximum(left: Int, right: Int) -> Int:
    return -minimum(-left, -right)


def absorbed(value: Int) -> Int:
    """`min(64*t + 64, n) - 64*t` as `min(64, n - 64*t)`, which has tighter bounds and only that one form."""
    for sign, combine in ((1, minimum), (-1, maximum)):
        if (sides := sides_of(value, sign)) and any(isinstance(side, int) for side in sides):
            return combine(*sides)
    return value


def text(value: Int, name: Callable[[Atom], str] = lambda atom: getattr(atom, "name", "?")) -> str:
    """Python syntax. `name` spells variables, and atoms that other modules define."""
    pieces = []
    for monomial, factor in terms(value).items():
        factors, negative = [atom.text(name) for atom in monomial], factor < 0
        if len(monomial) == 1 and isinstance(atom := monomial[0], Minimum) and bounds(atom)[1] <= 0:
            factors, negative = [f"max({text(-atom.left, name)}, {text(-atom.right, name)})"], not negative
        scale = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
        pieces.append(("- " if negative else "+ ") + "*".join(scale + factors))
    joined = " ".join(sorted(pieces, key=lambda piece: piece[0])) or "+ 0"
    return joined[2:] if joined[0] == "+" else "-" + joined[2:]


def axes_for(shape: Iterable[Int]) -> tuple[Int, ...]:
    """An index that covers `shape`: a fresh variable for each dimension, or 0 where its size is 1."""
    return tuple(0 if size == 1 else Var("ijklmn"[place % 6], size) for place, size in enumerate(shape))


def variables(index: Iterable[Int]) -> tuple[Var, ...]:
    """The variables of an index made by `axes_for`."""
    return tuple(entry for entry in index if isinstance(entry, Var))


def dense_strides(shape: Iterable[Int], order: Iterable[int] | None = None) -> tuple[Int, ...]:
    """Strides, in elements, with the dimensions nested in `order`, outermost first."""
    sizes = list(shape)
    strides: list[Int] = [0] * len(sizes)
    step: Int = 1
    for dimension in reversed(range(len(sizes)) if order is None else list(order)):
        strides[dimension], step = step, step * (sizes[dimension] if sizes[dimension] != 0 else 1)
    return tuple(strides)
