"""One trace: arguments go in as tracers, and a graph comes out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tilewright.ir.buffers import Buffer
from tilewright.ir.tensor import Graph

Tracer = Any


@dataclass(frozen=True)
class Returned:
    """How to hand one returned value back. `strides` count elements."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    kind: Literal["array", "scalar", "float"]


class Recording:
    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def array(self, buffer: Buffer, writeable: bool = True) -> Tracer:
        raise NotImplementedError

    def window(
        self, flat: Tracer, shape: Sequence[int], strides: Sequence[int], offset: int, writeable: bool
    ) -> Tracer:
        raise NotImplementedError

    def scalar(self, buffer: Buffer) -> Tracer:
        raise NotImplementedError

    def number(self, buffer: Buffer, value: float, pin: Callable[[], None]) -> Any:
        raise NotImplementedError

    def finish(self, returned: list[Any]) -> tuple[Graph, list[Returned]]:
        raise NotImplementedError


def substitute(obj: object) -> object:
    return obj


def is_traced(obj: object) -> bool:
    return False
