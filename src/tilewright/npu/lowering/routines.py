"""Makes a block's routine, in the roomiest way that its buffer plan allows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tilewright.backend import Tuning
from tilewright.errors import overrides_at
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL
from tilewright.ir.expressions import Element
from tilewright.ir.levels import Block
from tilewright.ir.statements import Assign, Let, Loop, Statement, assignments, buffers_of, transform, walk
from tilewright.ir.symbolic import Var
from tilewright.npu import scheduling
from tilewright.npu.isa import BLOCK_BYTES, Body, Instruction, Region, Routine
from tilewright.npu.lowering import caching, orientation
from tilewright.npu.lowering.chains import with_chains
from tilewright.npu.lowering.cube_tiles import CubeTiles, tiles_of
from tilewright.npu.lowering.drains import rounding_on_the_way_out
from tilewright.npu.lowering.exchange import exchanged_directly
from tilewright.npu.lowering.halving import halved
from tilewright.npu.lowering.partition import partitioned
from tilewright.npu.lowering.residency import residents
from tilewright.npu.lowering.selection.code import Code
from tilewright.npu.lowering.selection.statements import select
from tilewright.npu.lowering.strips import in_strips
from tilewright.npu.machines import Ascend


@dataclass(frozen=True)
class _Allowance:
    """Bytes of UB for one statement's strips and for each resident local; and whether values are kept."""

    strips: int | None
    resident: int
    keeps: bool


def to_routine(block: Block, machine: Ascend, tuning: Tuning) -> Routine:
    body, half = rounding_on_the_way_out(block.body), Var("half", machine.vectors_per_cube)
    is_mixed = len({stage.kind == "contract" for stage in assignments(body)}) == 2
    halves = halved(body, half) if is_mixed and machine.vectors_per_cube == 2 else None
    body = _simplified(halves or body)
    # A user's loop may hold several scopes, but its block has one buffer plan.
    asked = {overrides_at(stage.location).buffers for stage in assignments(block.body)}
    fixed = min((level for level in asked if level is not None), default=tuning.buffers)
    levels = scheduling.LEVELS[::-1] if fixed is None else (fixed,)
    first, stop = (Var(name, block.tiles + 1) for name in ("first", "stop"))
    for allowance in _allowances(body, machine):
        tile_loop = _tile_loop(block, first, stop, _selected(body, half, allowance, machine, tuning))
        whole, rest = exchanged_directly((tile_loop,), half, machine)
        bodies, scratch = partitioned(whole), _scratch(whole)
        vector = bodies.get("vector", ())
        level = next((n for n in levels if scheduling.plan_buffers(vector, rest, n, scratch).fits), None)
        if level is not None:
            break
    routine = Routine(
        block.name,
        block.parameters,
        block.scalars,
        first,
        stop,
        cube=bodies.get("cube"),
        vector=bodies.get("vector"),
        half=half if halves else None,
        scratch=scratch,
        prefetched=caching.prefetched(block, machine),
        bypassed=block.streamed,
    )
    routine = scheduling.schedule(routine, rest, levels[-1] if level is None else level)
    return (
        replace(routine, vector=with_chains(routine.vector))
        if machine.fuses_vectors and routine.vector
        else routine
    )


def _simplified(body: Sequence[Statement]) -> Body:
    """Each vector statement with as few variables as will do."""
    body = _with_vector_stages(body, lambda stage: [orientation.without_unit_variables(stage)])
    fewest = orientation.fewest_variables(assignments(body))
    return _with_vector_stages(body, lambda stage: [orientation.coalesced(stage, fewest)])


def _with_vector_stages(body: Sequence[Statement], change: Callable[[Assign], Sequence[Statement]]) -> Body:
    return transform(body, lambda s: change(s) if isinstance(s, Assign) and s.kind != "contract" else [s])


def _allowances(body: Body, machine: Ascend) -> Iterator[_Allowance]:
    """First whole tiles, as they were planned. Then ever narrower strips, with less and less left in UB."""
    room = machine.capacity["UB"]
    stages = (stage for stage in assignments(body) if stage.kind != "contract")
    tiles = (math.prod(sym.most(v.size) for v in orientation.tile_variables(stage)) for stage in stages)
    if max(tiles, default=0) <= room:
        yield _Allowance(None, room, True)
    yield _Allowance(room, room // 8, True)
    for share in (1, 2, 4):
        yield _Allowance(room * 3 // (4 * share), room // (32 * share), False)
    yield _Allowance(room // 16, 0, False)


def _selected(
    body: Body, half: Var, allowance: _Allowance, machine: Ascend, tuning: Tuning
) -> list[Statement]:
    body = _with_vector_stages(body, lambda stage: in_strips(stage, allowance.strips))
    stages = list(assignments(body))
    sharers = len({stage.target.buffer for stage in stages if stage.kind == "contract"})
    values = (v for s in stages if s.kind != "contract" for v in (s.target, *s.expressions))
    narrowest = min(
        (v.dtype.itemsize for v in values if isinstance(v, Element) or v.dtype != BOOL), default=4
    )
    width, written = BLOCK_BYTES // min(narrowest, 4), {stage.target.buffer for stage in stages}
    code = Code(machine, residents(body, half, allowance.resident), half, width, written)

    def tiles(stage: Assign) -> CubeTiles:
        tile = overrides_at(stage.location).tile or tuning.tile
        sizes = tile if isinstance(tile, tuple) else ()
        return tiles_of(stage, sharers, machine, sizes[-1] if len(sizes) > len(stage.axes) else None)

    select(body, code, tiles, allowance.keeps)
    return code.statements


def _tile_loop(block: Block, first: Var, stop: Var, body: list[Statement]) -> Loop:
    tile, sizes = Var("tile", block.tiles), [sym.maximum(1, variable.size) for variable in block.grid]
    places = (tile // stride % size for size, stride in zip(sizes, sym.dense_strides(sizes), strict=True))
    lets = (Let(variable, ex.index(place)) for variable, place in zip(block.grid, places, strict=True))
    return (
        Loop(tile, first, stop, (*lets, *body), independent=True)
        if block.grid
        else Loop(tile, 0, 1, tuple(body))
    )


def _scratch(body: Sequence[Statement]) -> tuple[Buffer, ...]:
    instructions = [statement for statement in walk(body) if isinstance(statement, Instruction)]
    regions = (place.buffer for each in instructions for place in each.operands if isinstance(place, Region))
    return tuple(b for b in dict.fromkeys((*regions, *buffers_of(body))) if b.space == "local")
