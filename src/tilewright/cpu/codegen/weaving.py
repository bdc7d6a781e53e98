"""Stores the channels of interleaved data, such as red, green and blue, together as whole vectors."""

from collections.abc import Sequence

from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.llvm.builder import Value
from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.graph.unrolling import SHORT_AXIS

Channels = tuple[Element, ...]


def woven_targets(stages: Sequence[Assign], vector: Var) -> list[Channels]:
    """Each group of targets that between them fill a run of memory, in the order that they have there."""
    targets = [stage.target for stage in stages if not stage.reducer and not stage.target.children]
    # A gather may read its positions from memory, so they can't wait for the other channels.
    positions = set(ex.walk(p for stage in stages for access in stage.accesses for p in access.children))
    at = {(target.buffer, target.address): target for target in targets if target not in positions}
    groups = []
    for first in at.values():
        if isinstance(step := first.step(vector), int) and 1 < step <= SHORT_AXIS:
            places = [(first.buffer, first.address + channel) for channel in range(step)]
            if all(place in at for place in places):
                groups.append(tuple(at[place] for place in places))
    return groups


def store_woven(channels: Channels, scope: Scope) -> None:
    """Their values are those that the scope knows."""
    values = [scope.known[channel] for channel in channels]
    count, lanes = len(values), values[0].lanes
    low, high = _joined(values[0], values[1]), _joined(values[-2], values[-1])
    # Of three channels, the middle one is in both halves.
    starts = [0, lanes, 2 * lanes, 3 * lanes] if count == 4 else [0, lanes, 3 * lanes][:count]
    picks = [start + lane for lane in range(lanes) for start in starts]
    scope.first_address(channels[0]).store(low.shuffle(picks, high))


def _joined(left: Value, right: Value) -> Value:
    return left.shuffle(range(2 * left.lanes), right)
