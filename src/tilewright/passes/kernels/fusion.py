"""Merges stages into groups wherever the cost model says that one kernel beats two."""

import functools
import math
from collections import defaultdict

from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Guarded
from tilewright.ir.statements import Assign, buffers_of
from tilewright.machine import Machine
from tilewright.passes.kernels.planning import Plan, Planner
from tilewright.passes.kernels.repetition import Precedents
from tilewright.passes.stages.decisions import Merge, noted, priced
from tilewright.passes.stages.groups import Group

# These bound the work for each stage, so that compile time grows linearly.
MOST_STAGES = 16
FARTHEST_SIBLING = 4
FARTHEST_READER = 8
# A merged kernel also saves workspace and compile time, so it wins a near tie.
TOLERANCE = 1.03
# Whole layers must gain by it: they would chain into kernels with few tiles, each unlike any other.
TOLERANCE_OF_LAYERS = 0.99
CONTRACTIONS_OF_A_LAYER = 3
CLEAR_GAIN = 0.92


def fuse(stages: list[Assign], private: set[Buffer], planner: Planner) -> list[Plan]:
    """A plan for each kernel, in an order that works. Only these stages touch `private` buffers."""
    visitors: dict[Buffer, set[Assign]] = defaultdict(set)
    for stage in stages:
        for element in stage.accesses:
            visitors[element.buffer].add(stage)
    precedents = Precedents(planner)

    def own(group: Group) -> set[Buffer]:
        return {buffer for buffer in group.writes & private if visitors[buffer].issubset(group.stages)}

    @functools.cache
    def time_of(group: Group) -> float:
        return precedents.like(group, own(group)).time

    def weighed(first: Group, second: Group, links: set[Buffer], keep_axes: bool, most: float) -> Merge:
        parts = first, second
        if len(first.stages) + len(second.stages) > MOST_STAGES:
            return Merge(parts, None, f"a kernel has at most {MOST_STAGES} statements")
        if _writes_after_check(first, second):
            return Merge(parts, None, "indices must pass their checks before an argument is written")
        may_overlap = planner.overlaps_tiles and not _contractions(first) and not _contractions(second)
        whole = Group(first.stages + second.stages, ())
        both = first.followed_by(second, links, may_overlap and first.writes <= own(whole))
        keeps_all = len(both.axes) == len(first.axes) == len(second.axes)
        if _chains_layers(first, second):
            most = min(most, TOLERANCE_OF_LAYERS)
        elif keeps_all and not any(axis.overlapping for axis in both.axes) and planner.always_merges(both):
            return Merge(parts, both, "they can be cut along the same axes, so nothing is lost")
        if keep_axes and any(_kept(both) < _kept(part) for part in parts):
            return Merge(parts, None, "one kernel would have fewer axes to cut along")
        apart = time_of(first) + time_of(second)
        return priced(parts, both, time_of(both), apart, most)

    def merged(first: Group, second: Group, links: set[Buffer], keep_axes: bool, most: float) -> Group | None:
        return noted(weighed(first, second, links, keep_axes, most)).whole

    def bridged(first: Group, middle: Group, last: Group) -> Group | None:
        """Two contractions with what lies between may gain together, where each pair would lose."""
        parts = first, middle, last
        is_bridge = _contractions(first) and not _contractions(middle) and _contractions(last)
        is_chain = is_bridge and first.conflicts(middle) and middle.conflicts(last)
        if not is_chain or _chains_layers(first, last):
            return None
        rest = weighed(middle, last, middle.conflicts(last), False, math.inf).whole
        whole = rest and weighed(first, rest, first.conflicts(rest), False, math.inf).whole
        return (
            whole and noted(priced(parts, whole, time_of(whole), sum(map(time_of, parts)), TOLERANCE)).whole
        )

    groups = [Group.of(stage, planner.scatters_in_copies(stage)) for stage in stages]
    # Epilogues go first: a merge that gives up an axis can then see all that it would gain and lose.
    # Clear gains come next, before a near tie can take the axes that they need.
    for keep_axes, most in ((True, TOLERANCE), (False, CLEAR_GAIN), (False, TOLERANCE)):
        later = _Later()
        for group in reversed(groups):
            place, links = later.partner(group)
            if place is not None and (both := merged(group, later.groups[place], links, keep_axes, most)):
                later.put(place, both)
            else:
                later.put(len(later.groups), group)
        groups = later.groups[::-1]
    kept: list[Group] = []
    for group in groups:
        place, links = _earlier_reader(group, kept, planner.machine)
        if place is not None and (both := merged(kept[place], group, links, False, CLEAR_GAIN)):
            kept[place] = both
            continue
        kept.append(group)
        if len(kept) >= 3 and (whole := bridged(*kept[-3:])):
            kept[-3:] = [whole]
    return [precedents.plan(group, own(group)) for group in kept]


def _contractions(group: Group) -> int:
    return sum(stage.kind == "contract" for stage in group.stages)


def _chains_layers(first: Group, second: Group) -> bool:
    counts = _contractions(first), _contractions(second)
    has_weights = any(buffer.packed for buffer in first.touches | second.touches)
    return all(counts) and (has_weights or sum(counts) > CONTRACTIONS_OF_A_LAYER)


def _kept(group: Group) -> int:
    return sum(not group.reduces(axis) for axis in group.axes)


class _Later:
    """The groups that follow a place in the program, in reverse order."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self._next_writer: dict[Buffer, int] = defaultdict(lambda: -1)
        self._next_user: dict[Buffer, int] = defaultdict(lambda: -1)

    def put(self, place: int, group: Group) -> None:
        """Adds a group, or replaces a part of it."""
        self.groups[place : place + 1] = [group]
        for places, buffers in ((self._next_writer, group.writes), (self._next_user, group.touches)):
            places.update({buffer: max(places[buffer], place) for buffer in buffers})

    def partner(self, group: Group) -> tuple[int | None, set[Buffer]]:
        """The first group that must wait for this one, or else one with the same input; and their links."""
        later, places = self.groups, range(len(self.groups) - 1, -1, -1)
        if later and _are_twins(group, later[-1]):
            return places[0], set()
        place = max((self._next_user if b in group.writes else self._next_writer)[b] for b in group.touches)
        if place >= 0:
            return place, group.conflicts(later[place])
        for place in places[:FARTHEST_SIBLING]:
            if shared := group.touches & later[place].touches:
                largest = max(buffer.typical_bytes for buffer in shared)
                return place, {buffer for buffer in shared if buffer.typical_bytes == largest}
        return None, set()


def _are_twins(first: Group, second: Group) -> bool:
    """Whether both do element-wise work on the same inputs, so that together they lose no axis."""
    inputs = first.touches - first.writes
    is_plain = all(stage.kind == "map" for stage in (*first.stages, *second.stages))
    return (
        is_plain
        and len(inputs) > 1
        and inputs == second.touches - second.writes
        and not first.conflicts(second)
    )


def _earlier_reader(group: Group, earlier: list[Group], machine: Machine) -> tuple[int | None, set[Buffer]]:
    """A group whose pass over a large buffer this one could share, by running sooner; and their links."""
    largest = max(buffers_of(group.stages), key=lambda buffer: buffer.typical_bytes)
    if largest.typical_bytes > machine.nearest.size and not largest.packed:
        for place in reversed(range(len(earlier))[-FARTHEST_READER:]):
            links = group.conflicts(earlier[place])
            if largest in earlier[place].touches:
                return place, links | {largest}
            if links:
                break
    return None, set()


def _writes_after_check(first: Group, second: Group) -> bool:
    """A failed check gives index 0. That is safe to read, but must never be written in an argument."""
    checks = any(isinstance(expr, Guarded) for stage in first.stages for expr in stage.expressions)
    return checks and any(buffer.space == "argument" for buffer in first.writes | second.writes)
