"""Statements that stand for one trip of a loop which has been written out."""

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, Statement
from tilewright.ir.symbolic import Int
from tilewright.npu.isa import Body


def if_below(place: Int, stop: Int, body: Body) -> list[Statement]:
    return list(body) if sym.at_most(place + 1, stop) else [If(ex.non_negative(stop - place - 1), body)]
