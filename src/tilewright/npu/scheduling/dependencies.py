"""What each statement touches, and the orders that this forces on the statements of one body.

While tiles are virtual these are dependencies by value. Once they have addresses, they are by memory.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Check, Compound, Let, Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import BLOCK_BYTES, Await, Instruction, Pipe, Region, Register, Signal, Tile, Window
from tilewright.npu.machines import OnChip


@dataclass(frozen=True, eq=False)
class NextTrip(Statement):
    """Marks where an unrolled loop's body goes on to another trip."""


class Span(NamedTuple):
    """Bytes that have an address. If there is a `pitch`, it has only the `columns` of each row that long."""

    memory: OnChip
    start: int
    stop: int
    pitch: int = 0
    columns: range = range(0)

    def overlaps(self, other: "Span") -> bool:
        if self.memory != other.memory or self.stop <= other.start or other.stop <= self.start:
            return False
        is_one_grid = (
            self.pitch and self.pitch == other.pitch and (self.start - other.start) % self.pitch == 0
        )
        return not is_one_grid or self.columns.start in other.columns or other.columns.start in self.columns


# Every statement reads "control", and those that nothing may pass write it.
Storage: TypeAlias = Tile | Span | Buffer | Var | Register | Literal["control"]
Hazard: TypeAlias = Literal["read after write", "write after read", "write after write", "control"]


class Access(NamedTuple):
    storage: Storage
    pipe: Pipe
    writes: bool


class Dependency(NamedTuple):
    """The statement at `place` must end its work on `source` before another starts its own on `target`."""

    place: int
    source: Pipe
    target: Pipe
    hazard: Hazard


_accesses: WeakKeyDictionary[Statement, tuple[Access, ...]] = WeakKeyDictionary()


def accesses(statement: Statement) -> tuple[Access, ...]:
    """Those of the statements inside it too."""
    if statement not in _accesses:
        inner = touched(statement.body) if isinstance(statement, Compound) else ()
        _accesses[statement] = tuple(dict.fromkeys([*_own_accesses(statement), *inner]))
    return _accesses[statement]


def touched(statements: Iterable[Statement]) -> list[Access]:
    return [access for statement in statements for access in accesses(statement)]


def read(statements: Iterable[Statement]) -> set[Storage]:
    return {access.storage for access in touched(statements) if not access.writes}


def written(statements: Iterable[Statement]) -> set[Storage]:
    return {access.storage for access in touched(statements) if access.writes}


def _own_accesses(statement: Statement) -> Iterator[Access]:
    yield Access("control", "S", isinstance(statement, Check | Signal | Await | NextTrip))
    looked_up = (lookup.value for integer in statement.integers for lookup in ex.lookups_in(integer))
    for expr in ex.walk([*statement.values, *looked_up]):
        if isinstance(expr, ex.Element | Register):
            yield Access(expr.buffer if isinstance(expr, ex.Element) else expr, "S", False)
    for variables in (*map(sym.free, statement.integers), *(value.free for value in statement.values)):
        yield from (Access(variable, "S", False) for variable in variables)
    if isinstance(statement, Let):
        yield Access(statement.variable, "S", True)
    if isinstance(statement, Instruction):
        yield from (
            Access(_storage(place, statement.pipe), statement.pipe, False) for place in statement.reads
        )
        yield from (
            Access(_storage(place, statement.pipe), statement.pipe, True) for place in statement.writes
        )
        if isinstance(statement.target, Register):
            yield Access(statement.target, "S", True)


def reach(window: Window) -> int:
    """The bytes of its tile, and any beyond it in its last row, which the assembler takes it to touch."""
    pitch = window.pitch * window.dtype.itemsize if sym.bounds(window.rows)[1] > 1 else 1
    return max(window.tile.nbytes, sym.round_up(window.extent[1], pitch))


def _storage(place: Window | Region, pipe: Pipe) -> Storage:
    """A window counts as all of its tile. Only loads are told apart, as a tile may take many at once."""
    if isinstance(place, Region):
        return place.buffer
    if (address := (tile := place.tile).address) is None:
        return tile
    if pipe != "MTE2" or tile.memory != "UB":
        return Span(tile.memory, address, address + reach(place))
    (start, stop), pitch = place.extent, place.pitch * place.dtype.itemsize
    if sym.bounds(place.rows)[1] <= 1:
        return Span("UB", address + start, address + sym.round_up(stop, BLOCK_BYTES))
    rows = Span("UB", address + start - start % pitch, address + sym.round_up(stop, pitch))
    if not place.is_interleaved or not isinstance(place.offset, int):
        return rows
    width = sym.round_up(sym.most(place.columns) * place.dtype.itemsize, BLOCK_BYTES)
    return rows._replace(pitch=pitch, columns=range(start % pitch, start % pitch + width))


def dependencies(
    body: Sequence[Statement], apart: Collection[Storage] = (), lap: int = 0
) -> list[list[Dependency]]:
    """For each statement, those before it that it depends on.

    A write stands for its pipe's earlier accesses, but not for those before `lap`, where a loop's body starts
    again. No trip reads a part of a buffer in `apart` that another trip writes.
    """
    spans = {access.storage for access in touched(body) if isinstance(access.storage, Span)}
    aliases: dict[Storage, list[Storage]] = {a: [b for b in spans if a.overlaps(b)] for a in spans}
    history: dict[tuple[Storage, bool], list[tuple[int, Pipe]]] = defaultdict(list)
    graph, trip_start = [], 0
    for place, statement in enumerate(body):
        trip_start = place if isinstance(statement, NextTrip) or place == lap else trip_start
        graph.append([
            Dependency(earlier, source, access.pipe, _hazard(access, wrote))
            for access in accesses(statement)
            for storage in aliases.get(access.storage, [access.storage])
            for wrote in ((True, False) if access.writes else (True,))
            for earlier, source in history[storage, wrote]
            if earlier >= trip_start or storage not in apart or wrote == access.writes
        ])  # fmt: skip
        for storage, pipe, writes in sorted(accesses(statement), key=lambda access: access.writes):
            for wrote in (True, False) if writes else ():
                others = (e for e in history[storage, wrote] if e[1] != pipe or e[0] < lap <= place)
                history[storage, wrote] = list(others)
            history[storage, writes].append((place, pipe))
    return graph


def _hazard(access: Access, wrote: bool) -> Hazard:
    if access.storage == "control":
        return "control"
    if not access.writes:
        return "read after write"
    return "write after write" if wrote else "write after read"
