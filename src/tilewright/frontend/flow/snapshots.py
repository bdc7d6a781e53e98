"""Notices and undoes what a traced body does to the Python objects around it."""

import functools
import operator
import random
from collections import abc, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from tilewright.frontend.flow.frames import UNBOUND, Unsure, contents
from tilewright.frontend.flow.session import SideEffect, current_session
from tilewright.frontend.traced import Traced

# Using one of these changes it in a way that can't be seen or undone.
CONSUMABLE = (abc.Iterator, random.Random, np.random.Generator, np.random.RandomState)
_PLAIN = (int, float, str, bool, type(None))


def reachable(roots: Iterable[object]) -> Iterator[Any]:
    """The objects of this trace that code holding `roots` can get at."""
    pending, seen = list(roots), {}
    while pending:
        value = pending.pop()
        if type(value) in _PLAIN or id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(type(value), Traced):
            yield value
        elif (value := current_session().boundary.inspectable(value)) is not None:
            yield value
            pending += _parts(value)


def _parts(value: Any) -> list[Any]:
    match value:
        case FunctionType():
            return [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        case CellType():
            return [contents(value)]
        case MethodType() | BuiltinMethodType():
            return [value.__self__, getattr(value, "__func__", None)]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case slice():
            return [value.start, value.stop, value.step]
        case Unsure():
            return [value.is_bound, value.value]
        case np.ndarray() | type():
            return []
    return [*_items(value), getattr(value, "__dict__", None), *_slots(value).values()]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    return list(value) if isinstance(value, list | tuple | set | frozenset | deque | bytearray) else []


def _slots(value: Any) -> dict[str, Any]:
    bases = (vars(base) for base in type(value).__mro__ if vars(base).get("__slots__"))
    names = (name for base in bases for name, member in base.items() if type(member) is MemberDescriptorType)
    return {name: getattr(value, name, UNBOUND) for name in names}


def _undoer(value: Any) -> Callable[[], bool]:
    """A function that gives `value` its present state back, and says whether there was need to."""
    if isinstance(value, np.ndarray):
        return functools.partial(_restore_array, value, value.copy())
    return functools.partial(_restore, value, _items(value), _slots(value))


def _restore_array(array: Any, before: Any) -> bool:
    if is_changed := array.tobytes() != before.tobytes():
        array[...] = before
    return bool(is_changed)


def _restore(value: Any, items: list[Any], slots: dict[str, Any]) -> bool:
    now = _items(value)
    if is_changed := len(now) != len(items) or any(map(operator.is_not, now, items)):
        value.clear()
        refill = value.update if isinstance(value, dict | set) else value.extend
        refill(dict(zip(items[::2], items[1::2], strict=True)) if isinstance(value, dict) else items)
    for name, present in _slots(value).items():
        if present is not slots[name]:
            is_changed = True
            delattr(value, name) if slots[name] is UNBOUND else setattr(value, name, slots[name])
    return is_changed


@contextmanager
def unchanged(roots: Iterable[object]) -> Iterator[None]:
    """Raises `SideEffect` if the block changes what `roots` lead to, having put that back."""
    undoers = []
    for value in reachable([*roots, *current_session().boundary.assigned_globals()]):
        if not issubclass(type(value), Traced):
            if isinstance(value, CONSUMABLE):
                raise SideEffect(f"advancing a {type(value).__name__}")
            undoers.append((value, _undoer(value)))
    try:
        yield
    finally:
        changed = [value for value, undo in undoers if undo()]
    if changed:
        kind = "dict or an attribute" if isinstance(changed[0], dict) else type(changed[0]).__name__
        raise SideEffect(f"changing a {kind}")
