"""Walks a body of nests, contractions and the statements that steer them."""

from collections.abc import Callable, Iterable

from tilewright.ir import expressions as ex
from tilewright.ir.statements import Allocate, Assign, Compound, Nest, Statement, written_by
from tilewright.npu.lowering.arithmetic.composition import composed
from tilewright.npu.lowering.cube_tiles import CubeTiles
from tilewright.npu.lowering.selection.code import Code
from tilewright.npu.lowering.selection.cube import select_contraction
from tilewright.npu.lowering.selection.vector import select_nest


def select(body: Iterable[Statement], code: Code, tiles: Callable[[Assign], CubeTiles], keeps: bool) -> None:
    """With `keeps`, a statement may use what an earlier one left in UB, which stays there for it."""
    for statement in body:
        match statement:
            case Nest():
                select_nest(statement, code)
            case Assign():
                select_contraction(statement, tiles(statement), code)
            case Compound():
                with code.inside(statement.rewritten(ex.Rewriter(rule=composed)), written_by([statement])):
                    select(statement.body, code, tiles, keeps)
            case Allocate():
                pass
            case _:
                code.statements.append(statement.rewritten(ex.Rewriter(rule=composed)))
        if not keeps:
            code.forget()
