"""How much work a call is, at the sizes that it turns out to have."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F64, I64
from tilewright.ir.levels import Call
from tilewright.ir.statements import Assign, Compound, Let, Loop, Statement
from tilewright.ir.symbolic import Int, Var

# More than any decision needs to know, and few enough to add up without overflow.
MOST_CYCLES = 1 << 40
# An estimate made at tiny sizes is mostly overhead, and says little of what a further point costs.
CYCLES_PER_POINT = (1 / 64, 4.0)


def cycles(call: Call) -> int | ex.Expr:
    """The call's estimate, scaled from the points that it typically covers to those that it does."""
    known: dict[Var, Int] = dict(zip(call.block.scalars, call.scalars, strict=True))
    if not any(map(sym.free, call.scalars)):
        return int(min(call.cycles, MOST_CYCLES))
    boxes = Counter(_boxes(call.block.body, known | dict.fromkeys(call.block.grid, 0), (call.tiles,)))
    if not any(sym.free(side) for box in boxes for side in box):
        return int(min(call.cycles, MOST_CYCLES))
    typical = sum(
        count * math.prod(max(1, sym.typical(side)) for side in box) for box, count in boxes.items()
    )
    rate = min(max(call.cycles / typical, CYCLES_PER_POINT[0]), CYCLES_PER_POINT[1])
    weights = Counter[tuple[Int, ...]]()
    for box, count in boxes.items():
        weights[tuple(filter(sym.free, box))] += count * math.prod(s for s in box if isinstance(s, int))
    # Floats can't overflow.
    total = _fold("add", (_volume(sides, weight * rate) for sides, weight in weights.items()))
    least, most = (ex.constant(end, F64) for end in (0, MOST_CYCLES))
    return ex.cast(ex.apply("minimum", ex.apply("maximum", total, least), most), I64)


def _volume(sides: Iterable[Int], scale: float) -> ex.Expr:
    return _fold("multiply", [ex.constant(scale, F64), *(ex.cast(ex.index(side), F64) for side in sides)])


def _fold(operator: str, operands: Iterable[ex.Expr]) -> ex.Expr:
    return functools.reduce(functools.partial(ex.apply, operator), operands)


def _boxes(
    body: Iterable[Statement], known: dict[Var, Int], outer: tuple[Int, ...]
) -> Iterator[tuple[Int, ...]]:
    """The extents that each assignment runs over, as they are in the first tile and the first iteration."""

    def at_start(value: Int) -> Int:
        return sym.substitute(value, known)

    for statement in body:
        match statement:
            case Assign(variables=variables):
                known = known | dict.fromkeys(variables, 0)
                yield (*outer, *(at_start(variable.size) for variable in variables))
            case Let(variable, ex.Index(value)) if not ex.lookups_in(value):
                known = known | {variable: at_start(value)}
            case Let(variable):
                known = known | {variable: sym.typical(variable)}
            case Loop(variable, start, stop, inner, proceed):
                runs = at_start(stop - start)
                runs = runs if proceed is None else sym.minimum(runs, sym.UNKNOWN_SIZE)
                yield from _boxes(inner, known | {variable: at_start(start)}, (*outer, runs))
            case Compound(body=inner):
                yield from _boxes(inner, known, outer)
