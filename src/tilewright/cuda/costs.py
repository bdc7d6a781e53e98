"""The cycles that a GPU takes over a group, for many tile sizes at once."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from tilewright.cuda import factors
from tilewright.cuda.lowering.scatters import is_atomic
from tilewright.cuda.sizes import CHUNK, LARGEST_FACTOR, LARGEST_TILE, LEAST_TERMS, SUMS_FOR_TWO_GROUPS
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BF16
from tilewright.ir.expressions import Element
from tilewright.ir.operators import OPERATORS
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes import access
from tilewright.passes.costs import Amount, Tilings
from tilewright.passes.costs.tilings import ceil

# In a cycle: the chip's bytes from DRAM and atomics, and a core's operations and bfloat16 multiply-adds.
DRAM_BYTES, ATOMICS, OPERATIONS, PRODUCTS = 1700, 32, 128, 2048
# In cycles: a round trip to memory, combining values across warps, and starting a tile.
LATENCY, COMBINING, STARTING = 700, 120, 40
# Operations of each thread, to combine a row.
SHUFFLING = 16
# Memory is fetched in sectors. A short run also wastes about this much of DRAM's time.
SECTOR, RUN_BYTES = 32, 24
# The bytes of values that a core's registers hold comfortably, and the tiles that it runs at once.
REGISTER_BYTES, MOST_RESIDENT = 160 << 10, 16
# The tensor cores take this many rows at once. Fewer go to an older unit, at about half the rate.
ROWS = 64
# How much longer it takes where registers spill, and where a core has only one group of warps.
SPILLING, ONE_GROUP = 6, 1.4
# What each doubling of a tile costs, as a share of the time.
LARGE_TILES = 0.02


def estimate(tilings: Tilings, is_fast: bool) -> tuple[Amount, Amount]:
    stages = tilings.schedule.group.stages
    if len(stages) == 1 and is_atomic(stages[0]):  # Its points are shared out, whatever the tiles.
        points = access.points(stages[0].variables)
        return points, tilings.machine.dispatch_cycles + points / ATOMICS - np.log2(
            tilings.points(stages[0].axes)
        )
    return _Tile(tilings, is_fast).cycles()


def _padded(size: Amount) -> Amount:
    return np.exp2(np.ceil(np.log2(np.maximum(size, 1))))


class _Tile:
    def __init__(self, tilings: Tilings, is_fast: bool) -> None:
        self._tilings, self._is_fast, self._schedule = tilings, is_fast, tilings.schedule
        self._stages = tilings.schedule.group.stages
        self._lanes: dict[Var, Amount] = {}  # What it must have room for, which may be more than is likely.
        for stage in self._stages:
            self._lanes |= {variable: _padded(float(sym.most(variable.size))) for variable in stage.variables}
        for axis, size in tilings.sizes.items():
            stays_whole = axis in tilings.schedule.grid and tilings.schedule.group.reduces(axis)
            lanes = np.where(
                (size >= axis.typical) & stays_whole, self._lanes[axis.variables[0]], _padded(size)
            )
            self._lanes |= dict.fromkeys(axis.variables, lanes)
        self._sizes = {
            stage.target.buffer: self._local_points(stage)
            for stage in self._stages
            if stage.target.buffer in self._schedule.locals
        }

    def _room(self, variables: Iterable[Var]) -> Amount:
        return math.prod(self._lanes.get(variable, 1) for variable in variables)

    def _points(self, variables: Iterable[Var]) -> Amount:
        """With the lanes that padding wastes."""
        extents = (self._tilings.extent(variable) for variable in variables if variable in self._lanes)
        return math.prod(np.where(extent > CHUNK, extent, _padded(extent)) for extent in extents)

    def _local_points(self, writer: Assign) -> Amount:
        stream, buffer = self._schedule.stream, writer.target.buffer
        outlives_step = (
            stream and buffer not in stream.private and self._tilings.is_streamed(writer.target.free)
        )
        # Each step would write a slice of it, which registers don't allow.
        return math.inf if outlives_step else self._room(writer.target.free)

    def _is_held(self, buffer: Buffer) -> Amount:
        return np.asarray(self._sizes.get(buffer, math.inf) <= LARGEST_TILE)

    def cycles(self) -> tuple[Amount, Amount]:
        tilings, machine = self._tilings, self._tilings.machine
        tiles = math.prod(tilings.counts[axis] for axis in self._schedule.grid)
        moved, fresh = self._traffic(tiles)
        tensor, vector, waiting = (
            sum(tilings.repeats(stage.variables) * part(stage) for stage in self._stages)
            for part in (self._tensor_cycles, self._vector_cycles, self._waiting_cycles)
        )
        held = self._register_bytes()
        # Tiles that share a core hide each other's waits.
        resident = np.minimum(REGISTER_BYTES / held, machine.nearest.size / self._shared_bytes())
        resident = np.clip(np.floor(resident), 1, MOST_RESIDENT)
        sums = [self._points(stage.axes) for stage in self._stages if stage.kind == "contract"]
        is_one_group = resident * (1 + (functools.reduce(np.maximum, sums, 0) >= SUMS_FOR_TWO_GROUPS)) < 2
        computing = (tensor + vector) * np.where(is_one_group & bool(sums), ONE_GROUP, 1)
        loading = moved / machine.shared.bytes_per_cycle
        busy = STARTING + np.maximum(loading, computing) + np.minimum(loading, computing) / 5
        busy = busy * np.where(held > REGISTER_BYTES, SPILLING, 1)
        busy = busy * np.maximum(1, self._shared_bytes() / machine.nearest.size)
        # A length that is read from data may well be half its likely value, and then tiles are fewer.
        is_unsure = any(v.from_data for axis in self._schedule.grid for v in sym.free(axis.size))
        each_core = (ceil(tiles, machine.cores) + ceil(tiles / (1 + is_unsure), machine.cores)) / 2
        cores = (each_core + 0.1) * busy + ceil(each_core, resident) * (LATENCY + waiting)
        dram = fresh / DRAM_BYTES
        time = machine.dispatch_cycles + np.maximum(cores, dram) + np.minimum(cores, dram) / 8
        if not sums and not self._schedule.stream:
            # Small tiles keep the memory system fuller, and end more evenly.
            points = functools.reduce(np.maximum, (self._points(stage.variables) for stage in self._stages))
            time = time * (1 + LARGE_TILES * np.log2(np.clip(points / (CHUNK / 2), 1, None)))
        return tiles * (busy + waiting), time + self._combining_cycles()

    def _traffic(self, tiles: Amount) -> tuple[Amount, Amount]:
        """The bytes that one tile moves to and from L2, and those of all tiles that reach DRAM."""
        tilings, l2 = self._tilings, self._tilings.machine.shared.size
        moved: Amount = 0
        fresh: dict[Buffer, Amount] = {}
        seen: set[Buffer] = set()
        for stage in self._stages:
            for element in dict.fromkeys(stage.accesses):
                buffer, run = element.buffer, self._run_bytes(element, stage)
                repeats = tilings.repeats(element.free)
                nbytes = repeats * tilings.nbytes(element) * np.maximum(1 + RUN_BYTES / run, SECTOR / run)
                is_kept = self._is_held(buffer)
                if buffer in seen and buffer not in self._sizes and stage.kind != "contract":
                    is_kept = np.asarray(self._room(element.free) <= LARGEST_TILE)
                if stage.kind == "contract" and element is not stage.target:
                    nbytes = nbytes * self._rereads(element, stage)
                moved = moved + ~is_kept * nbytes
                whole = buffer.typical_bytes * (1 + RUN_BYTES / run)
                all_tiles = ~is_kept * np.minimum(tiles * nbytes, whole)
                # What a tile comes back to is still in L2, unless the other cores have pushed it out.
                returns = buffer in seen or buffer in self._sizes
                all_tiles = all_tiles * np.where(
                    returns & (nbytes * tilings.machine.cores < l2 / 16), 0.25, 1
                )
                fresh[buffer] = fresh.get(buffer, 0) + all_tiles
            seen |= {element.buffer for element in stage.accesses}
        return moved, sum(fresh.values())

    def _rereads(self, factor: Element, stage: Assign) -> Amount:
        """A product that is too large for the registers is done in parts."""
        others = self._points(variable for variable in stage.axes if variable not in factor.free)
        return np.where(self._room(stage.axes) > LARGEST_TILE, ceil(others, ROWS), 1)

    def _run_bytes(self, element: Element, stage: Assign) -> Amount:
        """The length of the runs of addresses in which a tile meets the element."""
        used = sorted(access.used(element, stage), key=lambda variable: access.stride(element, variable))
        run: Amount = 1
        for variable in used:
            run = np.where(
                access.stride(element, variable) <= 2 * run, run * self._tilings.extent(variable), run
            )
        return run * element.dtype.itemsize if used else SECTOR

    def _sides(self, stage: Assign) -> tuple[Amount, Amount, Amount]:
        rows, columns = map(self._points, access.own_variables(stage))
        return rows, columns, self._points(stage.axes) / (rows * columns)

    def _tensor_cycles(self, stage: Assign) -> Amount:
        if stage.kind != "contract":
            return 0
        (rows, columns, batch), terms = self._sides(stage), np.maximum(self._points(stage.over), LEAST_TERMS)
        filled = (np.where(rows < ROWS, 2 * np.maximum(rows, 16), rows) + 8) * (np.maximum(columns, 8) + 12)
        cycles = batch * filled * terms * factors.passes(stage, self._is_fast) / PRODUCTS
        is_odd = (batch > 1) | (np.minimum(rows, columns) < 2)
        for factor in access.factors(stage):
            room = self._room(factor.free)
            is_local = any(isinstance(e, Element) and e.buffer in self._sizes for e in ex.walk([factor]))
            is_odd = is_odd | (is_local & (room > LARGEST_FACTOR))
        return cycles * np.where(is_odd, SPILLING, 1)

    def _vector_cycles(self, stage: Assign) -> Amount:
        if stage.kind != "contract":
            values = (expr for expr in stage.expressions if isinstance(expr, ex.Apply))
            work = sum(self._points(expr.free) * _own_cost(expr) for expr in values)
            # The threads along a row pass their parts around. A product's rows lie in few threads.
            if stage.reduces and all(other.kind != "contract" for other in self._stages):
                threads = np.minimum(self._points(stage.over), self._points(stage.variables) / 16)
                work = work + SHUFFLING * self._points(stage.axes) * np.minimum(threads, 512)
            return (work + self._points(stage.variables)) / OPERATIONS
        # A factor that is split into bfloat16 parts, or computed, passes through registers.
        splitting = 8 * (factors.passes(stage, self._is_fast) > 2)
        prepared = (factors.narrowest(factor, stage)[0] for factor in access.factors(stage))
        prepared = (
            f for f in prepared if not factors.stored_parts(f) and not (splitting and f.dtype == BF16)
        )
        return sum(self._points(f.free) * (2 * ex.cost([f]) + splitting) for f in prepared) / OPERATIONS

    def _waiting_cycles(self, stage: Assign) -> Amount:
        reads = any(not np.all(self._is_held(load.buffer)) for load in stage.loads)
        if stage.kind == "contract":
            steps = ceil(self._points(stage.over), factors.terms_at_once(stage))
            return steps * self._sides(stage)[2] * COMBINING / 2
        trips = ceil(self._points(stage.variables), CHUNK)
        trips = np.where(self._room(stage.variables) > LARGEST_TILE, trips, 1 + trips / 8)
        if stage.kind == "scatter" and not is_atomic(stage):
            trips = np.maximum(trips, self._points(stage.over) / ROWS)
        is_again = self._tilings.is_streamed(stage.variables) and stage is self._first_streamed()
        return (trips - 1 + is_again) * LATENCY * reads + COMBINING * bool(stage.over)

    def _first_streamed(self) -> Assign | None:
        return self._schedule.stream.inside[0] if self._schedule.stream else None

    def _register_bytes(self) -> Amount:
        """The most that is live at once. What a stream carries lives throughout."""
        stream, peak = self._schedule.stream, 1024
        touched = [{element.buffer for element in stage.accesses} for stage in self._stages]
        for place, stage in enumerate(self._stages):
            live = set().union(*touched[: place + 1]) & set().union(
                *touched[place + (stage.kind != "reduce") :]
            )
            carried = {s.target.buffer for s in stream.inside if stream.accumulates(s)} if stream else set()
            others = ((live | carried) & self._sizes.keys()) - {stage.target.buffer}
            total = sum(
                b.dtype.itemsize * self._is_held(b) * np.minimum(self._sizes[b], LARGEST_TILE) for b in others
            )
            points = self._room(stage.axes if stage.kind == "contract" else stage.variables)
            if stage.kind == "contract":
                # Products of parts are summed apart, before they join the total.
                own = np.minimum(points, LARGEST_TILE) * (1 + (factors.passes(stage, self._is_fast) > 2))
            else:
                is_bound = any(element.buffer in self._sizes for element in stage.accesses)
                # A reduction adds nothing to the tile that it reads.
                own = points * stage.target.dtype.itemsize / 4 * (not stage.reduces)
                own = np.where(is_bound & (points <= LARGEST_TILE), own, 2 * np.minimum(points, CHUNK))
            peak = np.maximum(peak, total + 4 * own)
        return peak

    def _shared_bytes(self) -> Amount:
        """Three steps of the factors that come from memory, and one of those that every step shares."""
        tilings, steps = self._tilings, list[Amount]()
        for stage in (stage for stage in self._stages if stage.kind == "contract"):
            is_whole = tilings.is_streamed(stage.variables)
            share = 1 if is_whole else np.minimum(1, factors.terms_at_once(stage) / self._points(stage.over))
            loads = (load for load in stage.loads if load.buffer not in self._sizes)
            copies = ((load, 1 if is_whole and not tilings.is_streamed(load.free) else 3) for load in loads)
            steps.append(sum(n * share * self._points(load.free) * load.dtype.itemsize for load, n in copies))
        return 1 + (sum(steps) if self._schedule.stream else functools.reduce(np.maximum, steps, 0))

    def _combining_cycles(self) -> Amount:
        """To combine partial results, where the grid cuts through a reduction."""
        tilings = self._tilings
        cycles: Amount = 0
        for stage in self._stages:
            parts = math.prod(tilings.counts[a] for a in self._schedule.grid if a.of(stage) in stage.over)
            nbytes = 2 * parts * access.points(stage.axes) * stage.value.dtype.itemsize
            cycles = cycles + (parts > 1) * (tilings.machine.dispatch_cycles + nbytes / DRAM_BYTES)
        return cycles


def _own_cost(expr: ex.Apply) -> float:
    """Exponentials have an instruction of their own."""
    return 3 if expr.operator == "exp_of_non_positive" else OPERATORS[expr.operator].cost
