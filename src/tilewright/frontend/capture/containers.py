"""Readers of lists, dicts and sets.

Looking up one item guards that item alone. Any other reading method runs on a copy of lifted items.
"""

import collections
import copy
import functools
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from tilewright.frontend.capture.libraries import is_library_class
from tilewright.frontend.capture.objects import Reader
from tilewright.frontend.capture.proxies import class_member, reader_of
from tilewright.ir.dtypes import DType
from tilewright.steps import Op

_CHANGING_METHODS = """__setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__ __ixor__ add append
    appendleft clear difference_update discard extend extendleft insert intersection_update move_to_end pop
    popitem popleft remove reverse rotate sort subtract symmetric_difference_update update"""
# A list with more numbers than this enters a program as one array, and not number by number.
MOST_NUMBERS = 64
_REFILLABLE = (list, dict, set, collections.deque)


class _ContainerReader(Reader):
    def copy(self) -> Any:
        """A plain container of all the items, lifted."""
        raise NotImplementedError

    def shortcuts(self) -> dict[str, Callable[..., Any]]:
        """The methods that need less than the whole copy."""
        if not isinstance(self.real, _REFILLABLE):
            return {"__len__": self.length}
        return {
            "__len__": self.length,
            "__copy__": self._twin,
            "copy": self._twin,
            "__reduce_ex__": self._recipe,
        }

    def _twin(self, items: Any = None) -> Any:
        """A container of the real one's class and settings, such as `maxlen`, with lifted items."""
        twin = copy.copy(self.real)
        twin.clear()
        (twin.update if hasattr(twin, "update") else twin.extend)(self.copy() if items is None else items)
        getattr(twin, "__dict__", {}).update(getattr(self.proxy, "__dict__", {}))
        return self.adopt(twin)

    def _recipe(self, protocol: int) -> tuple[Any, ...]:
        return self._twin, (self.copy(),)

    def length(self) -> int:
        return int(self.slot.through(len).require_value())

    def attribute(self, name: str) -> Any:
        is_method = callable(class_member(type(self.real), name))
        return self.member(type(self.real), name) if is_method else self.read_attribute(name)

    def member(self, cls: type, name: str) -> Any:
        if name in self.shortcuts():  # Each call runs the real object's version, so overrides count too.
            return self.shortcuts()[name]
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if not is_library_class(owner) or (owner, name) == (object, "__reduce_ex__"):
            return super().member(cls, name)
        method = getattr(cls, name)
        if name in _CHANGING_METHODS.split():
            return functools.partial(self._change_items, method)
        if isinstance(method, FunctionType):  # It is written in Python, and so can read from the proxy.
            return MethodType(method, self.proxy)
        return functools.partial(self._read_copy, name)

    def _change_items(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        if method.__name__ == "__setitem__" and self._already_holds(*args):
            return None  # The end of `weights[0] -= step`, which has written the array in place.
        return self.change(method, *args, **kwargs)

    def _already_holds(self, key: Any, value: object) -> bool:
        try:
            return self.lifter.stands_for(value, self.real[self.lifter.unwrap(key)])
        except LookupError:
            return False

    def _read_copy(self, name: str, /, *args: Any) -> Any:
        readers = map(reader_of, args)
        plain = (
            r.copy() if isinstance(r, _ContainerReader) else x for r, x in zip(readers, args, strict=True)
        )
        items = self.copy()
        # As an operator, `items * array` gives the array its turn.
        return (getattr(operator, name, None) or getattr(type(items), name))(items, *plain)


class SequenceReader(_ContainerReader):
    def copy(self) -> Any:
        return self.item(slice(None))

    def shortcuts(self) -> dict[str, Callable[..., Any]]:
        return {**super().shortcuts(), "__getitem__": self.item}

    def is_array_like(self) -> bool:
        is_data = (
            type(self.real) is list and self.slot.is_argument and _count_numbers(self.real) > MOST_NUMBERS
        )
        return not self.lifter.ledger.has_side_effects if is_data else super().is_array_like()

    def as_array(self, dtype: DType | None) -> Any:
        if type(self.real) is not list:
            return super().as_array(dtype)
        self.slot.through(_is_plain, f"that {self.slot.name} holds only numbers").require_identity()
        return super().as_array(dtype).copy()

    def item(self, index: Any) -> Any:
        if isinstance(index, slice):
            items = map(self.item, range(self.length())[index])
            return tuple(items) if isinstance(self.real, tuple) else list(items)
        try:
            found = self.slot.item(index.__index__() if hasattr(index, "__index__") else index)
        except IndexError:
            self.length()
            raise
        return self.lifter.lift(found)


def _count_numbers(items: list[Any]) -> int:
    """How many Python numbers are in nested lists; or 0 if anything else is."""
    kinds = set(map(type, items))
    if kinds <= {bool, int, float}:
        return len(items)
    counts = list(map(_count_numbers, items)) if kinds <= {list, tuple} else [0]
    return sum(counts) if all(counts) else 0


def _is_plain(items: list[Any]) -> bool:
    return _count_numbers(items) > 0


class MappingReader(_ContainerReader):
    def copy(self) -> dict[Any, Any]:
        return {key: self.item(key) for key in self.keys()}

    def shortcuts(self) -> dict[str, Callable[..., Any]]:
        return {
            **super().shortcuts(),
            "__getitem__": self.item,
            "__contains__": self.has,
            "__iter__": lambda: iter(self.keys()),
            "keys": self.keys,
            "get": lambda key, default=None: self.item(key) if self.has(key) else default,
            "setdefault": self.set_default,
        }

    def set_default(self, key: object, default: object = None) -> Any:
        if not self.has(key):
            self.proxy[key] = default
        return self.item(key)

    def keys(self) -> Any:
        keys = self.slot.through(tuple, f"the keys of {self.slot.name}").require_value()
        return dict.fromkeys(map(self.lifter.key, keys)).keys()

    def has(self, key: object) -> bool:
        key = self.lifter.exported(key, self.slot.name, is_stored=False)
        if key not in self.real:
            self.slot.require(Op.LACKS_ITEM, key)
            return False
        self.slot.through(
            operator.methodcaller("__contains__", key), f"{key!r} in {self.slot.name}"
        ).require_identity()
        return True

    def item(self, key: object) -> Any:
        try:
            found = self.slot.item(self.lifter.exported(key, self.slot.name, is_stored=False))
        except KeyError:
            self.has(key)
            raise
        return self.lifter.lift(found)


class SetReader(_ContainerReader):
    def copy(self) -> set[Any]:
        return set(map(self.lifter.key, self.slot.through(frozenset, self.slot.name).require_value()))
