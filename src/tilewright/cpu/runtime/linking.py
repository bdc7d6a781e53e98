"""Loads units of code into this process, each one once for as long as something uses it."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from tilewright.cpu.cache import cached_object
from tilewright.cpu.llvm.builder import Module
from tilewright.cpu.llvm.engine import Library
from tilewright.cpu.routines.unit import Unit as Unit_
from tilewright.machine import Machine


class Unit(Protocol):
    """A module that exports one function. That function's name determines the code."""

    @property
    def name(self) -> str: ...

    def write(self) -> Module: ...


@dataclass(frozen=True)
class Routine:
    """A unit of the runtime itself."""

    name: str
    define: Callable[[Module, str], None]

    def write(self) -> Module:
        module = Module()
        self.define(module, self.name)
        return module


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


def load_all(units: Iterable[Unit], machine: Machine) -> list[Loaded]:
    """Loads units that call only those after them."""
    loaded: list[Loaded] = []
    for unit in reversed(list(units)):
        loaded.append(load(unit, machine, loaded))
    return loaded[::-1]


def routine(name: str, define: Callable[[Module, str], None]) -> Unit_:
    return Unit_(name, Routine(name, define).write)
