"""Cuts a planned group into a kernel: a grid of tiles, each with an offset and a valid shape."""

from collections.abc import Iterable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.levels import Kernel
from tilewright.ir.statements import Assign, Let, Loop, Statement, buffers_of, read_by, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.kernels.partials import least_tile, partial_of
from tilewright.passes.kernels.planning import Plan
from tilewright.passes.kernels.streaming import unroll_state
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis


class _Cut:
    """An axis, or its part from `start` to `stop`, in tiles of `size`. `number` counts them."""

    def __init__(self, axis: Axis, size: Int, start: Int = 0, stop: Int | None = None) -> None:
        self.axis, self.size = axis, size
        length = (axis.size if stop is None else stop) - start
        self.count = sym.ceil_divide(length, size)
        self.number: Int = 0 if self.count == 1 else Var("t", self.count)
        self.offset = start + self.number * size
        even = isinstance(size, int) and sym.known_divisor(length) % size == 0
        valid = size if even else sym.minimum(size, length - self.number * size)
        self.inner = {v: Var(v.name, valid + axis.halo(v)) for v in axis.variables}

    def splits(self, stage: Assign) -> bool:
        """Whether several tiles combine values into one element."""
        return self.count != 1 and self.axis.of(stage) in stage.over

    def applied(self, stage: Assign) -> Assign:
        if (variable := self.axis.of(stage)) is None:
            return stage
        is_single = self.size == 1 and not self.axis.halo(variable)
        if is_single and variable in stage.axes and stage.kind != "contract":
            return stage.reindexed({variable: self.offset}, {variable: ()})
        return stage.reindexed(
            {variable: self.offset + self.inner[variable]}, {variable: (self.inner[variable],)}
        )


def to_kernel(plan: Plan, machine: Machine) -> tuple[list[Statement], list[Assign]]:
    """The kernel, after any tile size that only a run can tell; and stages that finish what it splits."""
    schedule, stream = plan.schedule, plan.schedule.stream
    lets: list[Statement] = []
    grid = [
        _Cut(axis, _named(_fitted(size, axis, plan), lets))
        for axis in schedule.grid
        if (size := plan.sizes[axis]) is not None
    ]
    parts = unroll_state(stream) if stream else (list(_mirrored(plan, machine)), [], [])
    cuts = [*grid, _stream_cut(plan, grid)] if stream else grid
    partials = {
        stage.target.buffer: partial_of(stage, *zip(*splits, strict=True))
        for stage in schedule.group.stages
        if (splits := [(cut.number, cut.count) for cut in grid if cut.splits(stage)])
    }
    tiles = {buffer: _tile_of(buffer, plan, cuts) for buffer in buffers_of(s for part in parts for s in part)}

    def move(element: Element) -> Element:
        if partial := partials.get(element.buffer):
            return Element(partial.buffer, partial.numbers + element.index)
        local, offsets = tiles[element.buffer]
        return Element(
            local, tuple(entry - offset for entry, offset in zip(element.index, offsets, strict=True))
        )

    def tiled(stages: Iterable[Assign]) -> tuple[Statement, ...]:
        for cut in cuts:
            stages = map(cut.applied, stages)
        return tuple(stage.relocated(move) for stage in stages)

    before, inside, after = map(tiled, parts)
    if stream and isinstance(step := cuts[-1].number, Var):
        inside = (Loop(step, 0, step.size, inside),)
    for partial in partials.values():
        before, after = partial.before + before, after + partial.after
    renamed = {old: new for cut in cuts for old, new in cut.inner.items()}
    lanes = frozenset(renamed.get(lane, lane) for lane in schedule.lanes)
    kernel = Kernel(sym.variables(cut.number for cut in grid), before + inside + after, plan.work, lanes)
    return [*lets, kernel], [stage for partial in partials.values() for stage in partial.finishing]


def _fitted(size: Int, axis: Axis, plan: Plan) -> Int:
    for stage in plan.schedule.group.stages:
        size = least_tile(stage, axis.within(stage), size) if axis.of(stage) in stage.over else size
    return size


def _named(size: Int, lets: list[Statement]) -> Int:
    if isinstance(size, int):
        return size
    rows = Var("rows", sym.most(size) + 1, low=1, hint=sym.typical(size))
    lets.append(Let(rows, ex.index(size)))
    return rows


def _mirrored(plan: Plan, machine: Machine) -> Iterator[Assign]:
    """The stages, with a local twin for each large result that they read, so that it can skip the caches."""
    stages, twins = plan.schedule.group.stages, dict[Buffer, Buffer]()

    def move(element: Element) -> Element:
        return Element(twins.get(element.buffer, element.buffer), element.index)

    for place, stage in enumerate(stages):
        buffer, later = stage.target.buffer, stages[place + 1 :]
        whole = stage.kind == "map" and sym.product(v.size for v in stage.axes) == sym.product(buffer.shape)
        tiled = all(axis.dimension(buffer) is not None for axis in plan.schedule.grid)
        large = buffer.space == "result" and buffer.typical_bytes >= access.bypassing_bytes(machine)
        if whole and tiled and large and buffer in read_by(later) - written_by(later) - read_by([stage]):
            twins[buffer] = buffer.twin(buffer.name)
            yield stage.relocated(move)
            yield stage.replace(value=move(stage.target))
        else:
            yield stage.relocated(move) if twins else stage


def _stream_cut(plan: Plan, grid: list[_Cut]) -> _Cut:
    """Covers only the part of the streamed axis where some row of the tile meets every condition."""
    assert plan.schedule.stream is not None
    axis = plan.schedule.stream.axis
    start: Int = 0
    stop = axis.size
    within = {old: cut.offset + new for cut in grid for old, new in cut.inner.items()}
    # The rows of a halo count too.
    longest = {a.variables[0]: max(a.variables, key=a.halo) for a in plan.schedule.grid}
    rows = {*(new for cut in grid for new in cut.inner.values()), *longest.values()}
    for condition in (sym.substitute(condition, longest) for condition in plan.schedule.conditions):
        slope = sym.static(sym.coefficient(condition, axis.variables[0]) or 0)
        rest = sym.substitute(condition, {**within, axis.variables[0]: 0})
        best = sym.extreme(rest, sym.free(rest) & rows, greatest=True)
        assert best is not None
        if slope > 0:
            start = sym.maximum(start, sym.ceil_divide(-best, slope))
        else:
            stop = sym.minimum(stop, best // -slope + 1)
    size = plan.sizes[axis]
    assert size is not None
    return _Cut(axis, size, start, stop)


def _tile_of(buffer: Buffer, plan: Plan, cuts: list[_Cut]) -> tuple[Buffer, list[Int]]:
    """The buffer that a tile uses in place of `buffer`, and where that starts."""
    stream = plan.schedule.stream
    shape, offsets = list[Int](buffer.shape), list[Int]([0] * len(buffer.shape))
    if buffer.space != "local" and buffer not in plan.schedule.locals:
        return buffer, offsets
    like = buffer.like or buffer
    for cut in cuts:
        lasts_one_step = stream is None or cut.axis is not stream.axis or buffer in stream.private
        if lasts_one_step and (dimension := cut.axis.dimension(like)) is not None:
            shape[dimension], offsets[dimension] = cut.size + cut.axis.reach(like), cut.offset
    return Buffer(buffer.name, "local", buffer.dtype, tuple(shape), is_split=buffer.is_split), offsets
