"""The bytes of a core's registers and shared memory that a tile needs."""

import functools

import numpy as np

from tilewright.cuda import factors
from tilewright.cuda.costs.tile import Tile
from tilewright.cuda.sizes import CHUNK, LARGEST_TILE
from tilewright.ir.statements import Assign, buffers_of
from tilewright.passes.kernels.costs import Amount

STEPS_ON_THEIR_WAY = 3


def register_bytes(tile: Tile) -> Amount:
    """The most that is live at once. What a stream carries lives throughout."""
    stream, stages, peak = tile.stream, tile.stages, 1024
    carried = (
        {stage.target.buffer for stage in stream.inside if stream.accumulates(stage)} if stream else set()
    )
    for place, stage in enumerate(stages):
        # A map's result can take the place of an operand that nothing else needs.
        later = buffers_of(stages[place + (stage.kind != "reduce") :])
        live = carried.union(set(buffers_of(stages[: place + 1])).intersection(later)) - {stage.target.buffer}
        sizes = (
            b.dtype.itemsize * np.where(tile.is_held(b), tile.locals[b], 0) for b in live & tile.locals.keys()
        )
        peak = np.maximum(peak, sum(sizes) + _own_bytes(tile, stage))
    return peak


def _own_bytes(tile: Tile, stage: Assign) -> Amount:
    if stage.kind == "contract":
        # Products of parts are summed apart, before they join the total.
        return 4 * np.minimum(tile.room(stage.axes), LARGEST_TILE) * (1 + (tile.passes(stage) > 2))
    points = tile.room(stage.variables)
    values = [load for load in stage.loads if load.buffer not in tile.locals] + [stage.target] * (
        not stage.reduces
    )
    whole = sum(tile.room(value.free) * value.dtype.itemsize for value in values)
    is_at_once = (points <= LARGEST_TILE) & any(element.buffer in tile.locals for element in stage.accesses)
    return np.where(is_at_once, whole, 8 * np.minimum(points, CHUNK))


def shared_bytes(tile: Tile) -> Amount:
    """A few steps of the factors that come from memory, and one copy of those that every step shares."""
    tilings, needs = tile.tilings, list[Amount]()
    seen = set[object]()
    for stage in tile.contractions:
        is_streamed = tilings.is_streamed(stage.variables)
        share = 1 if is_streamed else np.minimum(1, factors.terms_at_once(stage) / tile.points(stage.over))
        needs.append(0)
        for load in (
            load for load in stage.loads if load.buffer not in tile.locals and load.buffer not in seen
        ):
            copies = 1 if is_streamed and not tilings.is_streamed(load.free) else STEPS_ON_THEIR_WAY
            needs[-1] = needs[-1] + copies * share * tile.points(load.free) * load.dtype.itemsize
        seen |= {load.buffer for load in stage.loads if is_streamed}
    return 1 + (sum(needs) if tile.stream else functools.reduce(np.maximum, needs, 0))
