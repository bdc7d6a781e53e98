"""Merges neighbouring nests into one pass over their points."""

from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Nest, Statement, assignments, buffers_of, depends
from tilewright.passes.graph.unrolling import SHORT_AXIS

LARGEST_NEST = 6
FARTHEST_MERGE = 4


def merge_into(step: Statement, earlier: list[Statement]) -> None:
    """Adds the step to the latest nest that it can join, passing over what it doesn't depend on."""
    for place in reversed(range(max(0, len(earlier) - FARTHEST_MERGE), len(earlier))):
        other = earlier[place]
        if both := _merged(other, step):
            shares = not set(buffers_of([other])).isdisjoint(buffers_of([step]))
            if shares or place == len(earlier) - 1:
                earlier[place] = both
                return
        pairs = ((later, before) for later in assignments([step]) for before in assignments([other]))
        if not isinstance(other, Assign | Nest) or any(depends(*pair) for pair in pairs):
            break
    earlier.append(step)


def _merged(first: Statement, second: Statement) -> Nest | None:
    """One nest, if the two cover the same points and pass values on only within a point."""
    if not isinstance(first, Nest) or not isinstance(second, Nest):
        return None
    if [variable.size for variable in first.order] != [variable.size for variable in second.order]:
        return None
    renaming = dict(zip(second.order, first.order, strict=True))
    (stage,) = second.body
    stage = stage.reindexed(renaming, {old: (new,) for old, new in renaming.items()})
    is_next_channel = _are_other_channels(first.body[-1].target, stage.target)
    if len(first.body) >= LARGEST_NEST + (SHORT_AXIS - 1) * is_next_channel:
        return None
    for earlier in first.body:
        # A scan along the vector would take the others down to one lane.
        if not _scatters_as_it_scans(first, stage) and any(
            s.kind == "scatter" or (s.kind == "scan" and first.order[-1] in s.over) for s in (earlier, stage)
        ):
            return None
        # A walk down columns would spoil the other's walk along the rows of a large array.
        for walker, other in ((earlier, stage), (stage, earlier)):
            is_large = other.target.buffer.space != "local" and other.kind == "map"
            if is_large and walker.over and first.order[-1] not in walker.over:
                return None
        if earlier.over and stage.over and set(earlier.over) != set(stage.over):
            return None
        for writer, other in ((earlier, stage), (stage, earlier)):
            shared = [element for element in other.accesses if element.buffer is writer.target.buffer]
            shared = [element for element in shared if not _are_other_channels(element, writer.target)]
            if shared and (writer.reduces or any(element is not writer.target for element in shared)):
                return None
    return Nest(first.order, (*first.body, stage))


def _are_other_channels(left: Element, right: Element) -> bool:
    """Whether the two differ at any two points, as `x[2 * i]` and `x[2 * j + 1]` do."""
    for a, b in zip(left.index, right.index, strict=True) if left.buffer is right.buffer else ():
        if isinstance(apart := a - b, int) and apart:
            moving = a - sym.terms(a).get((), 0)
            if moving == 0 or apart % sym.known_divisor(moving):
                return True
    return False


def _scatters_as_it_scans(nest: Nest, stage: Assign) -> bool:
    """Both take a point at a time anyway, and in one pass the running results need no memory."""
    scan = nest.body[-1]
    is_pair = len(nest.body) == 1 and (scan.kind, stage.kind) == ("scan", "scatter") and scan.resume == 0
    return is_pair and scan.over == stage.over == nest.order and stage.target.buffer not in buffers_of([nest])
