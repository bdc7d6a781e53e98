"""Cuts each vector statement into nests: tiles of at most two variables, which fit the room given."""

from tilewright.ir import dtypes, ranges
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F32, I32, DType
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign, Nest, Statement, in_loops
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.arithmetic.narrowing import on_bools
from tilewright.npu.lowering.demand import demand
from tilewright.npu.lowering.orientation import TILE_REDUCERS, tile_variables
from tilewright.passes.stages import staging

# A strip's width, in elements, is a multiple of this. Its rows then start on a block in any type.
WIDTH = 32


def in_strips(stage: Assign, room: int | None) -> list[Statement]:
    """`room` is in bytes of UB. With None, a tile is as large as the statement."""
    variables = tile_variables(stage)
    loops = [variable for variable in stage.variables if variable not in variables]
    stage, tile, steps = _cut(stage, variables, _sizes(stage, variables, room))
    outer, inner = (
        [*(v for v in loops if v in kind), *(step for v, step in steps.items() if v in kind)]
        for kind in (stage.axes, stage.over)
    )
    kept, over = (
        tuple(variable for variable in kind if variable in tile) for kind in (stage.axes, stage.over)
    )
    stage = stage.replace(axes=kept, over=over)
    if not stage.reducer:
        return in_loops(outer, [Nest(tile, (stage,))], independent=True)
    dtype = _accumulator_type(stage, inner)
    reducer = on_bools(stage.reducer) if stage.value.dtype == BOOL and dtype == F32 else stage.reducer
    by_vector = dtype in (F32, I32) and reducer in TILE_REDUCERS
    if by_vector and not inner and dtype == stage.value.dtype:
        return in_loops(outer, [Nest(tile, (stage,))], independent=True)

    def nest(target: ex.Element, value: ex.Expr) -> Nest:
        return Nest(kept, (Assign(target, value, kept, location=stage.location),))

    total, value = staging.local("total", dtype, kept, stage), ex.cast(stage.value, dtype)
    start = ex.constant(_identity(stage.reducer, stage.value.dtype, dtype), dtype)
    step = Nest(tile, (stage.replace(target=total, value=value, reducer=reducer, resume=1),))
    result = ex.cast(total, stage.value.dtype)
    result = result if stage.resume == 0 else ex.apply(stage.reducer, stage.target, result)
    steps_inside = in_loops(inner, [step if over else nest(total, ex.apply(reducer, total, value))])
    return in_loops(outer, [nest(total, start), *steps_inside, nest(stage.target, result)], independent=True)


def _sizes(stage: Assign, variables: tuple[Var, ...], room: int | None) -> list[int]:
    sizes = [max(1, sym.most(variable.size)) for variable in variables]
    if room is None or not variables:
        return sizes
    needs = demand(stage, variables)
    tiles = 2 * len(set(stage.accesses)) + needs.temporaries + needs.vectors // 2
    points = max(WIDTH, room // (tiles * max(4, *(element.dtype.itemsize for element in stage.accesses))))
    # Elements that aren't neighbours in memory arrive in a block each.
    if any(element.step(variables[-1]) not in (0, 1) for element in stage.accesses):
        points = max(WIDTH, points // 8)
    likely = min(sizes[-1], sym.round_up(max(4 * WIDTH, sym.typical(variables[-1].size)), WIDTH))
    columns = _even(likely, points // WIDTH * WIDTH, WIDTH)
    return [*(_even(size, points // sym.round_up(columns, WIDTH), 1) for size in sizes[:-1]), columns]


def _even(size: int, most: int, multiple: int) -> int:
    """The length of equal pieces, none longer than `most`."""
    return size if size <= most else sym.round_up(-(-size // -(-size // most)), multiple)


def _cut(
    stage: Assign, variables: tuple[Var, ...], sizes: list[int]
) -> tuple[Assign, tuple[Var, ...], dict[Var, Var]]:
    """One strip, its variables, and for those that were cut the counter of strips. No strip is empty."""
    tile, steps = [], {}
    for variable, size in zip(variables, sizes, strict=True):
        if size < sym.most(variable.size):
            step = Var("strip", sym.ceil_divide(variable.size, size))
            even = sym.known_divisor(variable.size) % size == 0
            inner = Var(variable.name, size if even else sym.minimum(size, variable.size - step * size))
            stage = stage.reindexed({variable: step * size + inner}, {variable: (inner,)})
            variable, steps[inner] = inner, step
        elif not sym.at_most(1, variable.size):
            steps[variable] = Var("once", sym.minimum(1, variable.size))
        tile.append(variable)
    return stage, tuple(tile), steps


def _accumulator_type(stage: Assign, steps: list[Var]) -> DType:
    """A working type, if the reduction gives the same in it."""
    dtype = stage.value.dtype
    if dtype.kind not in "iu":
        return BOOL if stage.reducer == "bitwise_xor" else F32
    if ranges.within(dtypes.limits(dtype), I32):
        return I32
    low, high = ranges.value_range(stage.value)
    counts = [variable.size for variable in (*stage.over, *steps)]
    terms = sym.most(sym.product(counts))
    fits = stage.reducer == "add" and ranges.within((terms * min(low, 0), terms * max(high, 0)), I32)
    picks = stage.reducer in ("maximum", "minimum") and all(sym.at_most(1, count) for count in counts)
    return I32 if fits or (picks and ranges.within((low, high), I32)) else dtype


def _identity(reducer: str, dtype: DType, accumulator: DType) -> float:
    least, greatest = dtypes.limits(accumulator)
    return min(max(identity(reducer, dtype), least), greatest)
