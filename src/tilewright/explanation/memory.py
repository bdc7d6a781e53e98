"""Where each buffer lies, and for how long."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tilewright.explanation.account import Account
from tilewright.explanation.tiles import shape_text
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, allocated_by
from tilewright.ir.statements import assignments, buffers_of

Thing = TypeVar("Thing", bound=Hashable)


class Slab(NamedTuple):
    """A buffer's bytes, from its `first` step to its `last`."""

    name: str
    detail: str
    offset: int
    nbytes: int
    first: int
    last: int
    launches: Sequence[int] = ()


class Map(NamedTuple):
    """`steps` says what time counts. A `capacity` is that of a memory which can't grow."""

    title: str
    steps: str
    slabs: list[Slab]
    capacity: int | None = None

    @property
    def length(self) -> int:
        return max(slab.last for slab in self.slabs) + 1

    @property
    def peak(self) -> int:
        return max(slab.offset + slab.nbytes for slab in self.slabs)


def lives(steps: Iterable[Iterable[Thing]]) -> dict[Thing, list[int]]:
    """The steps at which each thing is used."""
    used: dict[Thing, list[int]] = {}
    for number, things in enumerate(steps):
        for thing in things:
            used.setdefault(thing, []).append(number)
    return used


def workspace(account: Account) -> Map:
    used = lives(each.launch.call.arguments for each in account.launches)
    slabs = [slab._replace(launches=used[b]) for b, slab in _slabs(account.tasks.workspace, used).items()]
    return Map("Workspace", "launches", slabs)


def allocated(account: Account) -> list[tuple[Buffer, list[int]]]:
    """The buffers that get their memory as the program runs, with the launches that use each."""
    late = allocated_by(account.tasks.body)
    used = lives(each.launch.call.arguments for each in account.launches)
    return [(buffer, launches) for buffer, launches in used.items() if buffer in late]


def scratch(block: Block) -> list[Map]:
    used = lives(buffers_of([stage]) for stage in assignments(block.body))
    return [Map("A core's scratch memory", "statements", list(_slabs(block.locals, used).values()))]


def _slabs(offsets: Iterable[tuple[Buffer, int]], used: Mapping[Buffer, list[int]]) -> dict[Buffer, Slab]:
    return {
        b: Slab(b.name, f"{b.dtype} {shape_text(b.shape)}", offset, b.nbytes, used[b][0], used[b][-1])
        for b, offset in offsets
        if b in used and b.nbytes
    }
