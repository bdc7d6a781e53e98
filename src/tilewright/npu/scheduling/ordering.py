"""List scheduling: the order of each body's statements, within their dependencies."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Compound, If, Loop, Statement, walk
from tilewright.npu.isa import Await, Body, Instruction, Pipe, Signal, Tile, cycles
from tilewright.npu.machines import Ascend
from tilewright.npu.scheduling.dependencies import Span, accesses, dependencies, read, written

# For each statement's place, the places of those that must come before it.
Graph: TypeAlias = list[set[int]]
Order: TypeAlias = list[int]


def by_value(body: Body, machine: Ascend) -> Body:
    """The better of two orders for virtual tiles: that which needs less memory, or else less time."""
    body = _inside(body, lambda inner: by_value(inner, machine))
    graph = _graph(body)
    tiles = [{a.storage for a in accesses(s) if isinstance(a.storage, Tile)} for s in body]
    orders = [depth_first(graph), memory_aware(graph, tiles)]
    if orders[0] != orders[1]:
        orders.sort(key=lambda order: (_peak_bytes(order, tiles), _time(order, graph, body, machine)))
    return tuple(body[place] for place in orders[0])


def by_memory(body: Body, shared: Collection[Buffer]) -> Body:
    """Issues loads as early as their addresses allow, and stores late, so that neighbours can share a flag.

    No store passes a loop or a scalar read, which hold up what follows. Each pipe keeps its own order, but
    that a load needn't wait for a signal unless another core may write its buffer: one of the `shared`.
    """
    body = _inside(body, lambda inner: by_memory(inner, shared))
    graph, last = _graph(body), dict[str, int]()
    pipes = [{a.pipe for a in accesses(s) if isinstance(a.storage, Span)} for s in body]
    signals = {place for place, statement in enumerate(body) if _signals(statement)}
    for place, statement in enumerate(body):
        queues: set[str] = {*pipes[place]}
        if "control" in written([statement]):
            queues |= set() if place in signals else {"ahead"}
        elif signals and queues == {"MTE2"} and read([statement]).isdisjoint(shared):
            queues, graph[place] = {"ahead"}, graph[place] - signals
        graph[place].update(last[queue] for queue in queues if queue in last)
        last.update(dict.fromkeys(queues, place))
    stalls = (isinstance(s, Loop) or "S" in used for s, used in zip(body, pipes, strict=True))
    stretch = list(itertools.accumulate(map(int, stalls)))

    def priority(place: int) -> tuple[int, bool, int]:
        is_early = pipes[place] <= {"MTE2"} and not isinstance(body[place], Loop) and place not in signals
        return -1 if is_early else stretch[place], pipes[place] == {"MTE3"}, place

    return tuple(body[place] for place in _listed(graph, priority))


def _signals(statement: Statement) -> bool:
    return all(isinstance(inner, If | Signal | Await) for inner in walk([statement]))


def _inside(body: Body, reorder: Callable[[Body], Body]) -> Body:
    return tuple(s.replace(body=reorder(s.body)) if isinstance(s, Compound) else s for s in body)


def _graph(body: Body) -> Graph:
    return [{dependency.place for dependency in needs} for needs in dependencies(body)]


def _followers(graph: Graph) -> list[list[int]]:
    followers: list[list[int]] = [[] for _ in graph]
    for place, needs in enumerate(graph):
        for earlier in needs:
            followers[earlier].append(place)
    return followers


def _listed(graph: Graph, priority: Callable[[int], Any]) -> Iterator[int]:
    """Takes the ready statement of least `priority`, which may depend on those already taken."""
    waiting, followers = list(map(len, graph)), _followers(graph)
    ready = [place for place, count in enumerate(waiting) if not count]
    while ready:
        ready.remove(place := min(ready, key=priority))
        yield place
        for later in followers[place]:
            waiting[later] -= 1
            ready += [later] * (not waiting[later])


def depth_first(graph: Graph) -> Order:
    """Finishes one result at a time, and its deepest operand first, so that loads come just before use."""
    depth: list[int] = []
    for needs in graph:
        depth.append(1 + max((depth[earlier] for earlier in needs), default=0))
    stack = [place for place, later in enumerate(_followers(graph)) if not later][::-1]
    done: dict[int, None] = {}
    while stack:
        if missing := [earlier for earlier in graph[stack[-1]] if earlier not in done]:
            stack += sorted(missing, key=lambda place: (depth[place], -place))
        else:
            done[stack.pop()] = None
    return list(done)


def memory_aware(graph: Graph, tiles: Sequence[set[Tile]]) -> Order:
    """Always takes the statement that adds least to the live bytes."""
    uses, live, order = Counter(tile for used in tiles for tile in used), set[Tile](), []

    def growth(place: int) -> tuple[int, int]:
        return sum(t.nbytes * ((t not in live) - (uses[t] == 1)) for t in tiles[place]), place

    for place in _listed(graph, growth):
        order.append(place)
        live |= tiles[place]
        uses.subtract(tiles[place])
    return order


def _peak_bytes(order: Order, tiles: Sequence[set[Tile]]) -> int:
    last = {tile: place for place in order for tile in tiles[place]}
    live, peak = set[Tile](), 0
    for place in order:
        live |= tiles[place]
        peak = max(peak, sum(tile.nbytes for tile in live))
        live -= {tile for tile in tiles[place] if last[tile] == place}
    return peak


def _time(order: Order, graph: Graph, body: Sequence[Statement], machine: Ascend) -> float:
    """When the last instruction would end, if each pipe took its own in this order."""
    ends, free = dict[int, float](), dict[Pipe, float]()
    for place in order:
        ends[place] = max((ends[earlier] for earlier in graph[place]), default=0)
        if isinstance(statement := body[place], Instruction):
            start = max(ends[place], free.get(statement.pipe, 0))
            ends[place] = free[statement.pipe] = start + cycles(statement, machine)
    return max(ends.values())
