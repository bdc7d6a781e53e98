"""Iterables whose items are a formula of their place, so that a loop over one needn't be unrolled."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tilewright.composites import guards, sizes
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.flow.session import current_compilation
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.scopes import current_scope
from tilewright.frontend.trace import current_trace
from tilewright.frontend.tracer import is_array
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int


@dataclass(frozen=True)
class Counted:
    """`item(0)`, `item(1)` and so on below `extent`, which is negative for some empty ranges.

    The extent `is_tunable` if an option, and not the function, decides it.
    """

    extent: Int
    item: Callable[[Int], Any]
    is_independent: bool = False
    is_tunable: bool = False

    @property
    def length(self) -> Int:
        return sizes.greater(self.extent, 0)

    def __len__(self) -> int:
        return operator.index(wrap(self.length))

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return iter(_reversed(self))

    def rest(self) -> Counted:
        return dataclasses.replace(self, extent=self.extent - 1, item=lambda place: self.item(place + 1))


def as_counted(iterable: Any) -> Counted | None:
    if type(iterable) is range:
        return traced_range(iterable.start, iterable.stop, iterable.step)
    if is_array(iterable) and iterable.ndim:
        return Counted(iterable.sizes[0], lambda place: iterable[wrap(place)])
    return iterable if type(iterable) is Counted else None


def traced_range(*arguments: Any) -> Counted:
    range(*[1] * len(arguments))  # Python's own error for too few or too many.
    start, stop, step = (
        (0, unwrap(*arguments), 1) if len(arguments) == 1 else (*map(unwrap, arguments), 1)[:3]
    )
    sign: Int = 1 if guards.decide(step - 1) else -1 if guards.decide(-step - 1) else 0
    if sign == 0:
        perform(sizes.ensure, sym.maximum(step, -step) - 1, ValueError, "range() arg 3 must not be zero")
        sign = sym.maximum(-1, sym.minimum(step, 1))
    stride = sizes.greater(step * sign if isinstance(sign, int) else sym.maximum(step, -step), 1)
    return Counted(sym.ceil_divide((stop - start) * sign, stride), lambda place: wrap(start + step * place))


def _enumerate(counted: Counted, start: Any = 0) -> Counted:
    first = unwrap(start)
    return dataclasses.replace(counted, item=lambda place: (wrap(first + place), counted.item(place)))


def _reversed(counted: Counted) -> Counted:
    return dataclasses.replace(counted, item=lambda place: counted.item(counted.extent - 1 - place))


def _zip(*parts: Counted, strict: bool = False) -> Counted:
    for part in parts[1:] if strict else ():
        perform(sizes.same_size, parts[0].length, part.length, "zip() arguments differ in length")
    extent = functools.reduce(sizes.lesser, (part.extent for part in parts))
    is_tunable = any(part.is_tunable for part in parts)
    return Counted(extent, lambda place: tuple(part.item(place) for part in parts), is_tunable=is_tunable)


def iterator(function: Any) -> Any:
    """What a `for` calls in place of `range`, `enumerate`, `reversed` or `zip`."""
    if function is range:
        return lambda *arguments: (range if {*map(type, arguments)} <= {int} else traced_range)(*arguments)
    if not any(function is builtin for builtin in _ON_COUNTED):
        return function

    def call(*arguments: Any, **keywords: Any) -> Any:
        iterables = arguments if function is zip else arguments[:1]
        parts = [as_counted(iterable) for iterable in iterables]
        lengths = {part.length for part in parts if part is not None}
        fails_late = keywords.get("strict") and sum(type(length) is int for length in lengths) > 1
        if not parts or None in parts or fails_late:
            return function(*arguments, **keywords)
        return _ON_COUNTED[function](*parts, *arguments[len(parts) :], **keywords)

    return call


_ON_COUNTED: dict[object, Callable[..., Counted]] = {enumerate: _enumerate, reversed: _reversed, zip: _zip}


def tiles(n: Any, size: Any = None) -> Iterable[slice]:
    """Slices that cover `range(n)`, each of `size` elements but perhaps the last.

    Without a size, they take the option `tile` of `tw.scope` or of `tw.jit`, or else 64.

    >>> list(tiles(5, 2))
    [slice(0, 2, None), slice(2, 4, None), slice(4, 5, None)]
    """
    end, step = unwrap(n), _open_size() if size is None else operator.index(size)
    if step < 1:
        raise ValueError(f"the size of a tile must be positive, not {step}")

    def tile(place: Int) -> slice:
        start, is_full = step * place, sym.known_divisor(end) % step == 0
        return slice(wrap(start), wrap(start + step if is_full else sym.minimum(start + step, end)))

    return Counted(sym.ceil_divide(end, step), tile, is_tunable=size is None)


def _open_size() -> int:
    scope = current_scope()
    tile = scope and scope.tile
    return tile[0] if isinstance(tile, tuple) else tile or current_compilation().tile


def parallel(n: Any) -> Iterable[int]:
    """`range(n)`, with your word that no iteration writes what another reads or writes.

    >>> list(parallel(3))
    [0, 1, 2]
    """
    return range(n) if current_trace.get() is None else Counted(unwrap(n), wrap, is_independent=True)
