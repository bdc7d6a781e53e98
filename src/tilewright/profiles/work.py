"""The arithmetic and the bytes that each launch needs, counted from its kernel, alike on every target."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import Memory, Values
from tilewright.ir.levels import Kernel, Launch, TaskGraph, Wave
from tilewright.ir.statements import Assign, Compound, If, Let, Loop, Statement, walk
from tilewright.ir.symbolic import Int, Var

# Beyond this many runs whose sizes differ, evenly spaced ones stand for the rest.
MOST_SAMPLES = 1 << 14
_WEIGHTS = {"cast": 0, "multiply_add": 2}


class Work(NamedTuple):
    """`flops` counts each operation on an element once, integers' too, and so a multiply-add twice.

    `bytes` counts each element that is read, and each that is written, once: the least that memory must move.
    """

    flops: float
    bytes: float


def work_of(tasks: TaskGraph, sizes: Mapping[Var, int]) -> dict[Launch, Work]:
    """The work of one run of each launch, or of its average run. Those that only values can tell are missing.

    `sizes` gives those of the signature. The count leaves out packing, and includes what tiles compute again.
    """
    work = {}
    start = _Runs({size: np.array([value]) for size, value in sizes.items()}, np.ones(1), {}, {})
    for wave, runs in _visits(tasks.body, start, is_control=True):
        alike: dict[object, Work] = {}
        for launch in wave.body if isinstance(wave, Wave) else ():
            call, key = launch.call, (launch.call.block, launch.call.scalars)
            with contextlib.suppress(_NeedsValues):
                if call.kernel is not None:
                    each = alike.get(key) or _mean_work(call.kernel, replace(runs, trips={}, counters={}))
                    work[launch] = alike[key] = each
    return work


class _NeedsValues(Exception):
    pass


@dataclass(frozen=True)
class _Runs:
    """Runs of a body. Each array has an entry for each sample, which stands for `weights` runs.

    `trips` has the lengths of the loops around it, and `counters` those that each other variable follows.
    """

    values: dict[Var, Array]
    weights: Array
    trips: dict[Var, Array]
    counters: dict[Var, frozenset[Var]]

    def of(self, value: Int | ex.Expr) -> Array:
        scope = Values(Memory(), self.values)
        parts = ex.walk([value] if isinstance(value, ex.Expr) else [ex.index(value)])
        if any(isinstance(p, ex.Element | ex.Guarded) or not p.free <= self.values.keys() for p in parts):
            raise _NeedsValues
        return np.broadcast_to(scope.value(parts[-1]), self.weights.shape)

    def points(self, extents: Iterable[Int]) -> Any:
        return math.prod(np.maximum(self.of(extent), 0).astype(float) for extent in extents)

    def looped(self, variable: Var, start: Int, stop: Int, body: Iterable[Statement]) -> "_Runs":
        trips = np.maximum(self.of(stop - start), 0)
        most = max(1, MOST_SAMPLES // max(1, len(trips))) if variable in _shaping(body) else 1
        counts = np.minimum(trips, most)
        parent = np.repeat(np.arange(len(trips)), counts)
        place, step = (
            np.arange(len(parent)) - (counts.cumsum() - counts)[parent],
            trips[parent] / counts[parent],
        )
        own = self.of(start)[parent] + ((place + 0.5) * step).astype(np.int64)
        return _Runs(
            {other: values[parent] for other, values in self.values.items()} | {variable: own},
            self.weights[parent] * step,
            {other: lengths[parent] for other, lengths in (self.trips | {variable: trips}).items()},
            self.counters,
        )

    def given(self, let: Let) -> "_Runs":
        values = dict(self.values)
        with contextlib.suppress(_NeedsValues):
            values[let.variable] = self.of(let.value)
        counters = self.counters | {let.variable: self.behind([let.value])}
        return replace(self, values=values, counters=counters)

    def behind(self, values: Iterable[ex.Expr]) -> frozenset[Var]:
        """The variables that the values may follow. A local may hold something new in every run."""
        parts = ex.walk(values)
        reads_local = any(isinstance(part, ex.Element) and part.buffer.space == "local" for part in parts)
        free = frozenset(self.trips if reads_local else ()).union(*(part.free for part in parts))
        return free.union(*(self.counters.get(variable, ()) for variable in free))


def _shaping(body: Iterable[Statement]) -> set[Var]:
    """The variables on which the amount of work may depend."""
    variables: set[Var] = set()
    for s in walk(body):
        variables.update(*map(sym.free, s.integers), *(v.free for v in s.values if not isinstance(s, Assign)))
    return variables


def _visits(body: Iterable[Statement], runs: _Runs, is_control: bool) -> Iterator[tuple[Statement, _Runs]]:
    """Each assignment or wave, with its runs. A control program's are only averaged, so needn't be known."""
    for statement in body:
        if isinstance(statement, Let):
            runs = runs.given(statement)
        elif isinstance(statement, Assign | Wave):
            yield statement, runs
        elif isinstance(statement, Compound):
            try:
                inner = _inside(statement, runs)
            except _NeedsValues:
                if not is_control:
                    raise
                inner = runs
            yield from _visits(statement.body, inner, is_control)


def _inside(statement: Compound, runs: _Runs) -> _Runs:
    match statement:
        case Kernel(grid, body):
            for place, variable in enumerate(grid):
                runs = runs.looped(variable, 0, variable.size, [Kernel(grid[place + 1 :], body, 0)])
            return runs
        case Loop(variable, start, stop, body, None):
            return runs.looped(variable, start, stop, body)
        case If(condition):
            return replace(runs, weights=runs.weights * runs.of(condition))
    raise _NeedsValues


def _mean_work(kernel: Kernel, outer: _Runs) -> Work:
    calls, flops, moved = outer.weights.sum() or 1.0, 0.0, Counter[tuple[Buffer, bool]]()
    for stage, runs in _visits([kernel], outer, is_control=False):
        assert isinstance(stage, Assign)
        flops += (runs.weights * _operations(stage, runs)).sum()
        for element, is_written in ((stage.target, True), *((load, False) for load in stage.loads)):
            if element.buffer.space != "local":
                moved[element.buffer, is_written] += (runs.weights * _distinct(element, stage, runs)).sum()
    nbytes = (min(count, _elements(b, outer)) * b.dtype.itemsize for (b, _), count in moved.items())
    return Work(float(flops / calls), float(sum(nbytes) / calls))


def operations_along(stage: Assign) -> Counter[tuple[Int, ...]]:
    """How many operations the stage has at each point of each set of extents."""
    along = Counter[tuple[Int, ...]]()
    for expr in stage.expressions:
        if isinstance(expr, ex.Apply):
            along[tuple(v.size for v in stage.variables if v in expr.free)] += _WEIGHTS.get(expr.operator, 1)
    along[tuple(variable.size for variable in stage.variables)] += stage.reducer is not None
    return along


def _operations(stage: Assign, runs: _Runs) -> Any:
    return sum(count * runs.points(extents) for extents, count in operations_along(stage).items())


def _distinct(element: ex.Element, stage: Assign, runs: _Runs) -> Any:
    """The elements that one run touches, shared among the runs that touch the same."""
    used = runs.behind([element])
    repeats = math.prod(trips.astype(float) for counter, trips in runs.trips.items() if counter not in used)
    return runs.points(v.size for v in stage.variables if v in used) / repeats


def _elements(buffer: Buffer, runs: _Runs) -> float:
    """All that the runs can touch of it, however much their accesses overlap."""
    extents = (size for size, stride in zip(buffer.shape, buffer.layout, strict=True) if stride != 0)
    try:
        return float((runs.weights * runs.points(extents)).sum())
    except _NeedsValues:
        return math.inf
