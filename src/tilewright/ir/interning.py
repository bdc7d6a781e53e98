"""Immutable nodes of which there is one per structure, so that `is` compares whole trees."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

Pure = TypeVar("Pure", bound=Callable[..., Any])

_instances: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()  # A weak dictionary's `setdefault` isn't atomic.
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class Interned(type):
    """A metaclass: equal positional arguments give the same object, for as long as it lives."""

    def __call__(cls, *arguments: Any) -> Any:
        key = (cls, *arguments)
        instance = _instances.get(key)
        if instance is None:
            made = super().__call__(*arguments)
            with _LOCK:
                instance = _instances.setdefault(key, made)
        return instance


_memories: list[Any] = []


def remembered(function: Pure) -> Pure:
    """For a pure function of such nodes. Passes ask the same questions many times."""
    _memories.append(memory := functools.lru_cache(1 << 14, typed=True)(function))
    return cast(Pure, memory)


def forget() -> None:
    """Lets go of a finished program's nodes, which may lead to its constants."""
    for memory in _memories:
        memory.cache_clear()
