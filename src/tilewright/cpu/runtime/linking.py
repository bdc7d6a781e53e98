"""Loads units of code into this process, each one once for as long as something uses it."""

import weakref
from collections.abc import Iterable, Mapping, Sequence

from tilewright.cpu.cache import cached_object
from tilewright.cpu.llvm.engine import Library
from tilewright.cpu.routines.unit import Unit
from tilewright.machine import Machine


class Loaded:
    """A unit in memory. It keeps the units that it calls in memory too."""

    def __init__(
        self, name: str, code: bytes, callees: Iterable["Loaded"], imports: Mapping[str, int] = {}
    ) -> None:
        self.name, self._callees = name, tuple(callees)
        self._library = Library([code], [name], {**imports, **{c.name: c.address for c in self._callees}})
        self.address: int = self._library[name]


_loaded: weakref.WeakValueDictionary[tuple[str, str], Loaded] = weakref.WeakValueDictionary()


def load(
    unit: Unit, machine: Machine, callees: Iterable[Loaded] = (), imports: Mapping[str, int] = {}
) -> Loaded:
    key = unit.name, machine.traits
    if (loaded := _loaded.get(key)) is None:
        code = cached_object(unit.name, machine, unit.write)
        loaded = _loaded.setdefault(key, Loaded(unit.name, code, callees, imports))
    return loaded


def load_all(units: Iterable[Unit], machine: Machine, shared: Sequence[Loaded] = ()) -> list[Loaded]:
    """Loads units that call only those after them, and those that are `shared`."""
    loaded: list[Loaded] = []
    for unit in reversed(list(units)):
        loaded.append(load(unit, machine, [*loaded, *shared]))
    return loaded[::-1]
