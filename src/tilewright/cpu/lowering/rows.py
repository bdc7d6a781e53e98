"""Scans along several rows at once, as each step of a single row waits for the one before."""

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Nest, Statement, read_by, written_by
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

ROWS = 4
# A core overlaps shorter rows by itself.
SHORTEST_ROW = 64


def side_by_side(nest: Statement) -> list[Statement]:
    """Where too few rows are left, the last is scanned again."""
    if not isinstance(nest, Nest) or len(nest.order) < 2 or len(nest.body) > 1 or nest.prefetch:
        return [nest]
    (scan,), (*outer, row, step) = nest.body, nest.order
    may_repeat = scan.resume == 0 and read_by([scan]).isdisjoint(written_by([scan]))
    is_large = access.points([row]) >= ROWS and access.points([step]) >= SHORTEST_ROW
    if scan.kind != "scan" or scan.over != (step,) or not may_repeat or not is_large:
        return [nest]
    group = Var(row.name, sym.ceil_divide(row.size, ROWS))
    places = (sym.minimum(group * ROWS + place, row.size - 1) for place in range(ROWS))
    return [Nest((*outer, group, step), tuple(scan.reindexed({row: at}, {row: (group,)}) for at in places))]
