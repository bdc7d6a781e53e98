"""The cycles that one run of a stage keeps a core busy, and those that it waits."""

import numpy as np

from tilewright.cuda import factors
from tilewright.cuda.costs.tile import Tile
from tilewright.cuda.lowering.scatters import is_atomic
from tilewright.cuda.sizes import CHUNK, GROUP_SUMS, LARGEST_FACTOR, LARGEST_TILE, LEAST_TERMS, ROWS
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import BF16
from tilewright.ir.operators import OPERATORS
from tilewright.ir.statements import Assign
from tilewright.passes.kernels.costs import Amount
from tilewright.passes.kernels.costs.tilings import ceil
from tilewright.passes.stages import access

# What a core does in a cycle: operations, and bfloat16 multiply-adds.
OPERATIONS, PRODUCTS = 128, 2048
# In cycles: a round trip to memory, and combining values across warps.
LATENCY, COMBINING = 700, 120
# In operations: for each thread to combine a row, to split a float32, and for a softmax's exponential.
SHUFFLING, SPLITTING, EXPONENTIAL = 16, 8, 3
# How much longer a product takes if it can't have the tensor cores.
WITHOUT_TENSOR_CORES = 6


def busy_cycles(tile: Tile, stage: Assign) -> Amount:
    if stage.kind == "contract":
        return _products(tile, stage) / PRODUCTS + _preparing(tile, stage) / OPERATIONS
    applied = (expr for expr in stage.expressions if isinstance(expr, ex.Apply))
    work = tile.points(stage.variables) + sum(tile.points(expr.free) * _own_cost(expr) for expr in applied)
    # The threads along a row pass their parts around. A product's rows lie in few threads.
    if stage.reduces and not tile.contractions:
        threads = np.minimum(tile.points(stage.over), np.minimum(tile.points(stage.variables) / 16, 512))
        work = work + SHUFFLING * tile.points(stage.axes) * threads
    return work / OPERATIONS


def _own_cost(expr: ex.Apply) -> float:
    return EXPONENTIAL if expr.operator == "exp_of_non_positive" else OPERATORS[expr.operator].cost


def _sides(tile: Tile, contraction: Assign) -> tuple[Amount, Amount, Amount]:
    rows, columns = map(tile.points, access.own_variables(contraction))
    return rows, columns, tile.points(contraction.axes) / (rows * columns)


def _products(tile: Tile, stage: Assign) -> Amount:
    (rows, columns, batch), terms = _sides(tile, stage), np.maximum(tile.points(stage.over), LEAST_TERMS)
    # Fewer rows than the tensor cores take at once go to an older unit, at about half the rate.
    height = np.where(rows < ROWS, 2 * np.maximum(rows, 16), rows)
    if tile.passes(stage) > 2 or len(tile.contractions) > 1:
        # Where a kernel has several dots, Triton shares only their rows between two groups of warps.
        height = np.where(rows * columns >= 2 * GROUP_SUMS, np.maximum(height, 2 * ROWS), height)
    is_odd = (batch > 1) | (np.minimum(rows, columns) < 2)
    for load in (load for load in stage.loads if load.buffer in tile.locals):
        is_odd = is_odd | (tile.room(load.free) > LARGEST_FACTOR)
    products = batch * (height + 8) * (np.maximum(columns, 8) + 12) * terms * tile.passes(stage)
    return products * np.where(is_odd, WITHOUT_TENSOR_CORES, 1)


def _preparing(tile: Tile, stage: Assign) -> Amount:
    """A factor that is computed, or split into bfloat16 parts, passes through registers."""
    work: Amount = 0
    for factor in access.factors(stage):
        source, dtype = factors.narrowest(factor, stage)
        if not factors.stored_parts(source):
            splitting = SPLITTING * (tile.passes(stage) > 2 and dtype != BF16)
            work = work + tile.points(source.free) * (2 * ex.cost([source]) + splitting)
    return work


def waiting_cycles(tile: Tile, stage: Assign) -> Amount:
    if stage.kind == "contract":
        steps = ceil(tile.points(stage.over), factors.terms_at_once(stage))
        return steps * _sides(tile, stage)[2] * COMBINING / 2
    trips = ceil(tile.points(stage.variables), CHUNK)
    trips = np.where(tile.room(stage.variables) > LARGEST_TILE, trips, 1 + trips / 8)
    if stage.kind == "scatter" and not is_atomic(stage):
        trips = np.maximum(trips, tile.points(stage.over) / ROWS)
    starts_step = tile.stream is not None and stage is tile.stream.inside[0]
    reads = any(not np.all(tile.is_held(load.buffer)) for load in stage.loads)
    return (trips - 1 + starts_step) * LATENCY * reads + COMBINING * bool(stage.over)
