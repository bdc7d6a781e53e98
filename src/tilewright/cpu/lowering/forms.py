"""Gives a product whose number of rows changes between calls two forms: for few rows, and for many."""

import math
from collections.abc import Callable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, If, Let, Statement
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix


def with_other_form(
    product: Assign,
    planned: list[Statement],
    lower: Callable[[Assign, Var], list[Statement]],
    machine: Machine,
) -> list[Statement]:
    """Each tile picks by its own rows. `lower` gives a product's form for a variable along the lanes."""
    rows = [] if matrix.packed_factor(product) else matrix.changing_rows(product, machine)
    room = matrix.FEW_ROWS - sym.product(row.size for row in rows)
    if sym.at_most(0, room) or sym.at_most(room, -1):
        return planned
    is_for_few = sym.typical(room) >= 0
    # Lowering goes by likely sizes, so the other form gets sizes of its own.
    likely = matrix.MANY_ROWS if is_for_few else 1
    sizes = {row: Var("rows", sym.most(row.size) + 1, hint=likely) for row in rows if sym.free(row.size)}
    own = {row: Var(row.name, size) for row, size in sizes.items()}
    # Many rows take outer products. Few run along the weights as those lie in memory.
    lanes = [
        variable for variable in (product.axes if is_for_few else product.variables) if variable not in rows
    ]
    weights = max(product.loads, key=lambda load: len(load.free.intersection(lanes)))
    other = lower(
        product.reindexed(own, {old: (new,) for old, new in own.items()}),
        min(lanes, key=lambda variable: access.stride(weights, variable) or math.inf),
    )
    lets = (Let(size, ex.index(row.size)) for row, size in sizes.items())
    as_planned = ex.non_negative(room if is_for_few else -1 - room)
    return [If(as_planned, tuple(planned)), If(ex.apply("invert", as_planned), (*lets, *other))]
