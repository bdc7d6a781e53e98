"""The order in which a block's tiles start."""

from collections.abc import Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.levels import Block
from tilewright.ir.statements import Let, Loop, assignments, walk
from tilewright.ir.symbolic import Int, Var

# Tiles of a product that run together should share both rows and columns, which L2 then holds.
BAND_HEIGHTS = (8, 7, 6, 5, 4)


def coordinates(block: Block, tile: Var) -> Iterator[Let]:
    """Each variable of the grid, from the tile's number."""
    lengths = [loop.stop - loop.start for loop in walk(block.body) if isinstance(loop, Loop)]
    # Where later tiles loop for longer, as under a causal mask, they go first and short ones fill the end.
    slowest_last = {v for v in block.grid for length in lengths if _grows(length, v)}
    digits: list[tuple[Var, Int, Int]] = [(variable, variable.size, 1) for variable in block.grid]
    has_product = any(stage.kind == "contract" for stage in assignments(block.body))
    if has_product and len(digits) > 1 and isinstance(rows := digits[-2][1], int):
        band, variable = next((height for height in BAND_HEIGHTS if rows % height == 0), 1), digits[-2][0]
        digits[-2:] = (variable, rows // band, band), digits[-1], (variable, band, 1)

    values: dict[Var, Int] = dict.fromkeys(block.grid, 0)
    rest: Int = tile
    for place, (variable, base, weight) in reversed(list(enumerate(digits))):
        values[variable] += (rest % base if place else rest) * weight
        rest = rest // base
    for variable, value in values.items():
        yield Let(variable, ex.index(variable.size - 1 - value if variable in slowest_last else value))


def _grows(length: Int, variable: Var) -> bool:
    first, last = (sym.typical(sym.substitute(length, {variable: end})) for end in (0, variable.size - 1))
    return variable in sym.free(length) and first < last
