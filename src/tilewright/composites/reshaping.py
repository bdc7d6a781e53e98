"""The index map of a reshape, and the size that `-1` stands for."""

import itertools
from collections.abc import Iterator, Sequence

from tilewright.composites import guards, sizes
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import IndexMap, Shape


def _count(shape: Sequence[Int]) -> Int:
    return guards.canonical(sym.product(shape))


def completed(target: Shape, shape: Shape) -> Shape:
    """`target`, with the size that makes it hold `shape` in place of a negative one."""
    given = [size for size in target if guards.decide(size) is not False]
    if len(given) < len(target) - 1:
        raise ValueError("can only specify one unknown dimension")
    missing: Int = 0
    if len(given) < len(target):
        message = f"cannot reshape an array of shape {guards.shown(shape)} into shape {guards.shown(target)}"
        dividends, divisors = [*map(guards.canonical, shape)], []
        for size in given:
            divisor = sizes.at_least(1, size, ValueError, message)
            if guards.canonical(size) in dividends:
                dividends.remove(guards.canonical(size))
            else:
                divisors.append(divisor)
        missing = _count(dividends) // _count(divisors)
    return tuple(sizes.as_size(size if size in given else missing) for size in target)


def reshaping(shape: Shape, target: Shape) -> IndexMap:
    """Keeps the elements in C order."""
    axes = sym.axes_for(target)
    old, new = ([size for size in group if size != 1] for group in (shape, target))
    places: Sequence[Int] = sym.variables(axes)
    if old != new:
        message = f"cannot reshape an array of shape {guards.shown(shape)} into shape {guards.shown(target)}"
        runs, remaining = list(_runs(old, new)), iter(places)
        if not all(guards.presume_equal(_count(a), _count(b)) for a, b in runs):
            runs = [(old, new)]
        places = [digit for a, b in runs for digit in _digits(a, b, [next(remaining) for _ in b], message)]
    index = iter(places)
    return IndexMap(axes, tuple(0 if size == 1 else next(index) for size in shape))


def _runs(old: list[Int], new: list[Int]) -> Iterator[tuple[list[Int], list[Int]]]:
    """Cuts both shapes wherever the elements match up, so that only what is left needs dividing.

    Sizes that match only in this call are presumed to go on doing so, unless other cuts are plain.
    """
    cuts = [*itertools.product(range(1, len(old)), range(1, len(new)))]
    plain = (
        (i, j) for i, j in cuts if _count(old[:i]) == _count(new[:j]) or _count(old[i:]) == _count(new[j:])
    )
    presumed = ((i, j) for i, j in cuts if _presumed_equal(_count(old[:i]), _count(new[:j])))
    for i, j in itertools.chain(plain, presumed):
        yield from _runs(old[:i], new[:j])
        yield from _runs(old[i:], new[j:])
        return
    yield old, new


def _presumed_equal(left: Int, right: Int) -> bool:
    """Empty parts match whatever their shapes, which says nothing of other calls."""
    return (
        bool(guards.example(left)) and guards.example(left - right) == 0 and guards.presume_equal(left, right)
    )


def _digits(old: list[Int], new: list[Int], index: list[Int], message: str) -> list[Int]:
    """The index into `old` of the element that `new` has at `index`."""
    sizes.same_size(_count(old), _count(new), message)
    flat, spare = sym.dot(index, sym.dense_strides(new)), _count(old) - _count(new)
    if 0 in old:
        return [0] * len(old)
    if not guards.proved(spare):
        flat += sizes.after_checks(spare, 0, spare)
    counts = [0, *(flat // stride for stride in sym.dense_strides(old))]
    return [counts[axis + 1] - counts[axis] * size for axis, size in enumerate(old)]
