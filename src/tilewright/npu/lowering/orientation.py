"""Which of a statement's variables run along a tile's rows and columns. Any others become loops."""

import itertools
from collections import Counter
from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

# The vector unit can combine a tile's rows or columns with these.
TILE_REDUCERS = {"add": "sum", "multiply": "product", "maximum": "maximum", "minimum": "minimum"}


def column_variable(stage: Assign) -> Var:
    """The one along which most of the data is contiguous. Looked-up positions can't be copied at once."""
    weights = Counter[Var]()
    variables = [variable for variable in stage.variables if variable.size != 1] or stage.variables
    for element in dict.fromkeys(stage.accesses):
        if (variable := access.contiguous_variable(element, variables)) is not None:
            weights[variable] += access.points(access.used(element, stage))
    looked_up = _looked_up(stage)
    return max(reversed(variables), key=lambda v: (v not in looked_up, weights[v]))


def row_variables(stage: Assign, column: Var) -> list[Var]:
    """Those that could be the rows. A tile of a reduction has one variable of each kind."""
    others = stage.axes if column in stage.over or not stage.over else stage.over
    return [variable for variable in others if variable is not column]


def tile_variables(stage: Assign) -> tuple[Var, ...]:
    """The column variable, after the row variable if there is one."""
    if not stage.variables:
        return ()
    column = column_variable(stage)
    rows = reversed(row_variables(stage, column))
    row = max(rows, key=lambda variable: access.points([variable]), default=None)
    return (column,) if row is None else (row, column)


def _looked_up(stage: Assign) -> set[Var]:
    """The variables that pick whole runs of elements, as `i` does in `x[rows[i], j]`."""
    picking = set[Var]()
    for element in stage.accesses:
        positions = frozenset().union(*(child.free for child in element.children))
        if set(access.used(element, stage)) - positions:
            picking |= positions
    return picking


def without_unit_variables(stage: Assign) -> Assign:
    units = [variable for variable in stage.variables if variable.size == 1]
    stage = stage.reindexed(dict.fromkeys(units, 0), dict.fromkeys(units, ()))
    if stage.over or not stage.reducer:
        return stage
    value = stage.value if stage.resume == 0 else ex.apply(stage.reducer, stage.target, stage.value)
    return Assign(stage.target, value, stage.axes, location=stage.location)


def continuations(stage: Assign) -> dict[Var, Var]:
    """For a variable, the outer one that goes on where it ends, in all of the stage's memory."""
    counted = frozenset().union(
        *(e.free for e in stage.expressions if isinstance(e, ex.Index | ex.NonNegative))
    )
    found, order = {}, stage.variables.index
    for outer, inner in (
        pair for kind in (stage.axes, stage.over) for pair in itertools.permutations(kind, 2)
    ):
        if isinstance(inner.size, int) and 1 not in (outer.size, inner.size) and not counted & {outer, inner}:
            steps = [(element.step(outer), element.step(inner)) for element in stage.accesses]
            # Where no memory depends on them, each would go on from the other.
            is_outer = any(fine != 0 for _, fine in steps) or order(outer) < order(inner)
            if is_outer and all(fine is not None and coarse == fine * inner.size for coarse, fine in steps):
                found[inner] = outer
    return found


def coalesced(stage: Assign, fewest: int = 1) -> Assign:
    """With variables merged, the outer ones first, until it has the `fewest`."""
    if len(stage.variables) <= fewest or not (pairs := continuations(stage)):
        return stage
    inner = max(pairs, key=lambda variable: access.stride(stage.accesses[-1], variable))
    outer = pairs[inner]
    both = Var(inner.name, sym.maximum(0, outer.size) * inner.size)
    merged = stage.reindexed(
        {outer: both // inner.size, inner: both % inner.size}, {outer: (), inner: (both,)}
    )
    return coalesced(merged, fewest)


def fewest_variables(stages: Iterable[Assign]) -> int:
    """Statements pass tiles to each other only if they agree on the rows. So all lose theirs, or none."""
    return 1 if all(len(coalesced(stage).variables) <= 1 for stage in stages) else 2
