"""Immutable nodes of which there is one per structure, so that `is` compares whole trees."""

import weakref
from typing import Any

_instances: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


class Interned(type):
    """A metaclass: equal positional arguments give the same object, for as long as it lives."""

    def __call__(cls, *arguments: Any) -> Any:
        key = (cls, *arguments)
        instance = _instances.get(key)
        if instance is None:
            instance = _instances.setdefault(key, super().__call__(*arguments))
        return instance
