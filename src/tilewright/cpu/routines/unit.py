"""A piece of code that is compiled, cached and linked by itself."""

from collections.abc import Callable
from dataclasses import dataclass

from tilewright.cpu.llvm.builder import Module


@dataclass(frozen=True)
class Unit:
    """`name` is the symbol that it exports. Units with one name have the same code."""

    name: str
    write: Callable[[], Module]


def routine(name: str, define: Callable[[Module, str], None]) -> Unit:
    """A unit that `define` writes into an empty module."""

    def write() -> Module:
        module = Module()
        define(module, name)
        return module

    return Unit(name, write)
