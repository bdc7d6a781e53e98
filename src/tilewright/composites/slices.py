"""Python's rules for an integer index, a slice and a range, with bounds that may be symbolic."""

from typing import NamedTuple

from tilewright.composites import elementwise as el
from tilewright.composites import guards, sizes
from tilewright.composites.checks import require
from tilewright.composites.views import Span
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node


class Bounds(NamedTuple):
    """A slice as the user wrote it."""

    start: Int | None
    stop: Int | None
    step: Int = 1


def out_of_bounds(axis: int, size: Int, index: Int | None = None) -> str:
    """The message of an IndexError, with those numbers that every call shares."""
    subject = f"index {index}" if isinstance(index, int) else "an index"
    return f"{subject} is out of bounds for axis {axis}" + f" with size {size}" * isinstance(size, int)


def from_the_end(index: Node, size: Int) -> Node:
    return el.where(el.less(index, 0), el.add(index, size), index)


def place(index: Int, size: Int, axis: int) -> Int:
    """A user's index as a safe one: a negative one counts from the end, and one out of range raises."""
    message, index = out_of_bounds(axis, size, index), sizes.as_computed(index)
    match guards.decide(index):
        case True if guards.presume_within(index + 1, size):
            return index
        case False if guards.presume_within(-index, size):
            return index + size
        case None:
            node = from_the_end(sizes.as_node(index), size)
            require(el.both(el.less_equal(0, node), el.less(node, size)), IndexError, message)
            return sizes.read(node, 0, size)
        case forwards:
            sizes.ensure(size - 1 - index if forwards else index + size, IndexError, message)
            return sizes.after_checks(index if forwards else index + size, 0, size - 1)


def _steps(distance: Int, step: Int) -> Int:
    return sym.ceil_divide(sym.absorbed(distance), step)


def _magnitude(step: Int, error: type[Exception], message: str) -> tuple[Int, Int]:
    """A step's absolute value, which must not be 0, and 1 if it is positive or else 0."""
    forwards = guards.decide(step)
    if forwards is None:
        magnitude = sizes.at_least(1, sym.maximum(step, -step), error, message)
        return magnitude, sizes.read(sizes.compare("less", 0, step), 0, 2)
    return sizes.at_least(1, step if forwards else -step, error, message), int(forwards)


def range_length(start: Int, stop: Int, step: Int, error: type[Exception], message: str) -> Int:
    """`len(range(start, stop, step))`. A step of 0 raises `error(message)`."""
    magnitude, forwards = _magnitude(step, error, message)
    return sizes.as_size(_steps((stop - start) * (2 * forwards - 1), magnitude))


def span(bounds: Bounds, size: Int) -> Span:
    """The places that a slice picks along a dimension."""
    if isinstance(size, int) and not any(isinstance(bound, sym.Sym) for bound in bounds):
        places = range(*slice(*bounds).indices(size))
        return Span(places.start if places else 0, len(places), places.step)
    magnitude, forwards = _magnitude(bounds.step, ValueError, "slice step cannot be zero")
    if isinstance(forwards, int):
        return (_forwards if forwards else _backwards)(bounds, magnitude, size)
    pairs = zip(_forwards(bounds, magnitude, size), _backwards(bounds, magnitude, size), strict=True)
    start, length, step = (forwards * a + (1 - forwards) * b for a, b in pairs)
    return Span(start, sym.minimum(sym.maximum(length, 0), size), step)


def _forwards(bounds: Bounds, magnitude: Int, size: Int) -> Span:
    """A start past the end needs no clamp, nor does a stop before the beginning: nothing is picked."""
    start = 0 if bounds.start is None else sizes.greater(_wrapped(bounds.start, size, 0), 0)
    stop = size if bounds.stop is None else _up_to(_wrapped(bounds.stop, size, 0), size)
    length = sizes.as_size(_steps(stop - start, magnitude))
    if bounds.start is not None and bounds.stop is not None:
        # Wherever it lands, x[i : i + 4] has at most 4 elements.
        width = bounds.stop - bounds.start
        if isinstance(width, int) and width >= 0:
            length = sym.minimum(length, _steps(width, magnitude))
    return Span(start, length, magnitude)


def _backwards(bounds: Bounds, magnitude: Int, size: Int) -> Span:
    start = size - 1 if bounds.start is None else _up_to(_wrapped(bounds.start, size, -1) + 1, size) - 1
    stop = -1 if bounds.stop is None else sizes.greater(_wrapped(bounds.stop, size, -1), -1)
    return Span(start, sizes.as_size(_steps(start - stop, magnitude)), -magnitude)


def _up_to(stop: Int, size: Int) -> Int:
    """Between sizes a clamp costs nothing, so only one that would vary within the call is guarded away."""
    is_needless = guards.example(stop) is None and guards.presume_within(stop, size)
    return stop if is_needless else sizes.lesser(stop, size)


def _wrapped(bound: Int, size: Int, least: int) -> Int:
    """A negative bound counts from the end."""
    if (is_plain := guards.decide(bound := sizes.as_computed(bound))) is not None:
        return bound if is_plain else bound + size
    node = el.minimum(el.maximum(from_the_end(sizes.as_node(bound), size), least), size + least)
    return sizes.read(node, least, size + least + 1)
