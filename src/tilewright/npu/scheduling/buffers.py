"""The ping-pong buffer planner. Tiles share bytes unless they are reserved at the same time.

A level says how long beyond its life a copied tile is reserved, and so how much a copy can overlap.

| Level | An input | An output |
|---|---|---|
| 2 | always | always |
| 1 | from when the previous trip loads its own | until the next trip stores its own |
| 0 | from the instruction before its first reader | until the instruction after its last writer |
| `UNBUFFERED` | only while it is live | only while it is live |

In UB, only the innermost loops that copy go above level 0: they do nearly all the work.
"""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.ir import symbolic as sym
from tilewright.npu.isa import BLOCK_BYTES, Body, Tile, Window
from tilewright.npu.machines import Ascend, OnChip
from tilewright.npu.scheduling.dependencies import reach
from tilewright.npu.scheduling.lifetimes import EMPTYING_PIPES, Lifetime, Scope, Use, lifetimes, outer_scopes

LEVELS = (0, 1, 2)
UNBUFFERED = -1


@dataclass(frozen=True)
class Layout:
    """Where the tiles of one memory lie."""

    addresses: dict[Tile, int]

    @property
    def nbytes(self) -> int:
        return max((address + tile.nbytes for tile, address in self.addresses.items()), default=0)

    @property
    def buffers(self) -> int:
        return len(set(self.addresses.values()))


def buffers_needed(inputs: int, outputs: int, temporaries: int, level: int) -> int:
    """An estimate from before there are instructions. `temporaries` is the most that are live at once."""
    if level == 0:
        return min(inputs, 2) * 2 + min(outputs, 1) + max(temporaries - 1, min(outputs, 1))
    return 2 * (inputs + outputs) + (temporaries if level == 2 else max(0, temporaries - outputs))


def layouts(
    body: Body, origins: Mapping[Tile, Tile], machine: Ascend, level: int, lowest: int
) -> dict[OnChip, Layout]:
    """Each memory at the highest level that fits. UB tries `level` to `lowest`; the cube's try all.

    `origins` gives the tile that each was made from by unrolling.
    """
    lives, result = lifetimes(body), {}
    outer, families = outer_scopes(lives), defaultdict[tuple[Tile, Scope], list[Lifetime]](list)
    for tile, life in lives.items():
        families[origins.get(tile, tile), life.scope].append(life)

    def reservation(tile: Tile, level: int) -> int:
        life = lives[tile]
        level = min(level, 0) if tile.memory == "UB" and life.scope in outer else level
        return _reservation(life, level, families[origins.get(tile, tile), life.scope])

    for memory, capacity in machine.capacity.items():
        own = {tile: life for tile, life in lives.items() if tile.memory == memory}
        first, last = (level, lowest) if memory == "UB" else (max(LEVELS), UNBUFFERED)
        for tried in range(first, last - 1, -1):
            result[memory] = Layout(_packed(own, {tile: reservation(tile, tried) for tile in own}))
            if result[memory].nbytes <= capacity:
                break
    return result


def _packed(lives: dict[Tile, Lifetime], reserved: dict[Tile, int]) -> dict[Tile, int]:
    """First fit, largest first. A result may take the very place of a source that dies in making it."""
    sizes = {tile: _room(tile, life) for tile, life in lives.items()}
    handovers = {
        frozenset((tile, source)): 1 << use.place
        for tile, life in lives.items()
        for use in life.uses[:1]
        for source in _overwritable(tile, use, lives)
    }
    addresses: dict[Tile, int] = {}
    for tile in sorted(lives, key=lambda tile: (-tile.nbytes, not lives[tile].is_copied, lives[tile].first)):
        rivals = [(at, other) for other, at in addresses.items() if reserved[tile] & reserved[other]]
        rivals.sort(key=lambda rival: rival[0])
        partners = {
            o for _, o in rivals if handovers.get(frozenset((tile, o))) == reserved[tile] & reserved[o]
        }
        size, free = sizes[tile], 0
        for start, other in rivals:
            if start < free + size:
                free = max(free, start + sizes[other])
        in_place = (
            at
            for at in map(addresses.__getitem__, partners)
            if all(
                at + size <= start or start + sizes[other] <= at or (start == at and other in partners)
                for start, other in rivals
            )
        )
        addresses[tile] = min([free, *in_place])
    return addresses


def _room(tile: Tile, life: Lifetime) -> int:
    places = (place for use in life.uses for place in (*use.instruction.reads, *use.instruction.writes))
    return sym.round_up(
        max(reach(p) for p in places if isinstance(p, Window) and p.tile is tile), BLOCK_BYTES
    )


def _overwritable(tile: Tile, first: Use, lives: dict[Tile, Lifetime]) -> set[Tile]:
    instruction = first.instruction
    if not isinstance(instruction.target, Window) or instruction.target.tile is not tile:
        return set()
    sources = [source for source in instruction.reads if isinstance(source, Window)]
    local = (s.tile for s in sources if s.tile in lives and lives[s.tile].scope is first.scope)
    dying = {source for source in local if lives[source].last == first.place}
    return dying - {source.tile for source in sources if not instruction.may_overwrite(source)}


def _reservation(life: Lifetime, level: int, family: list[Lifetime]) -> int:
    """A bit for each place at which no other tile may have its bytes. `family` has its twins in all trips."""
    scope, first, last = life.scope, life.first, life.last
    length = scope.stop - scope.start
    if life.is_input and level != UNBUFFERED:
        reader = next((use for use in life.uses if use.reads), life.uses[0])
        previous_work = _neighbour(scope.work[reader.instruction.pipe], reader.place, -1, length)
        previous_load = _neighbour([twin.first for twin in family], first, -1, length)
        first = min(first, (previous_work, previous_load, first - length)[level])
    if life.is_output and level != UNBUFFERED:
        writer = next((u for u in life.uses[::-1] if u.instruction.pipe not in EMPTYING_PIPES), life.uses[0])
        next_work = _neighbour(scope.work[writer.instruction.pipe], writer.place, 1, length)
        next_store = _neighbour([twin.last for twin in family], last, 1, length)
        last = max(last, (next_work, next_store, last + length)[level])
    if scope.loop is None:
        first, last = max(first, 0), min(last, length - 1)
    # What passes one end of a loop comes in at the other.
    bits = (1 << min(last - first + 1, length)) - 1 << (first - scope.start) % length
    return ((bits | bits >> length) & (1 << length) - 1) << scope.start


def _neighbour(places: list[int], place: int, step: int, length: int) -> int:
    """The next or the previous of `places`, which recur after `length`."""
    laps, index = divmod(bisect.bisect_left(places, place) + step, len(places))
    return places[index] + laps * length
