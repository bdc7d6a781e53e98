"""What one tile of a vector statement asks of a core. Planning prices with it, and strips are cut by it."""

import functools
from dataclasses import dataclass

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import F32, I32
from tilewright.ir.expressions import Apply, Constant, Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import OPCODES
from tilewright.npu.lowering.arithmetic.composition import composed
from tilewright.npu.lowering.arithmetic.narrowing import Narrowing, can_work
from tilewright.npu.lowering.orientation import TILE_REDUCERS

# What an operator without an opcode of its name takes: a conversion, or a selection and its fills.
OTHER_REPEAT_CYCLES = 2.5


@dataclass(frozen=True)
class Demand:
    """Counts of whole tiles, and of the work on them. `vectors` vary along only one of two variables."""

    temporaries: int
    vectors: int
    instructions: int
    repeat_cycles: float
    scalar_operations: int


@functools.lru_cache(1024)
def demand(stage: Assign, variables: tuple[Var, ...]) -> Demand:
    if _is_plain_load(stage.value, variables) and not stage.over:
        return Demand(0, 0, 0, 0, 0)
    value = Narrowing(variables)(composed(stage.value))
    varying = [expr for expr in ex.walk([value]) if not expr.free.isdisjoint(variables)]
    whole = [
        expr for expr in varying if expr.free.issuperset(variables) and not _is_plain_load(expr, variables)
    ]
    rates = [_repeat_cycles(expr) for expr in whole]
    if stage.over:
        reducer = TILE_REDUCERS.get(stage.reducer or "", "sum")
        rates.append(OPCODES[f"{'row' if variables[-1] in stage.over else 'column'}_{reducer}"].repeat_cycles)
    converts = stage.target.dtype not in (F32, I32)
    slow = [expr for expr in whole if isinstance(expr, Element | ex.Guarded) or not can_work(expr)]
    return Demand(
        temporaries=_most_alive(whole) + bool(stage.over) + converts,
        vectors=min(len(varying) - len(whole), 8) + 2 * bool(stage.over),
        instructions=len(varying) + 2 * bool(stage.over),
        repeat_cycles=sum(rates) + converts * OTHER_REPEAT_CYCLES,
        scalar_operations=len(slow) + (not _is_plain_load(stage.target, variables)),
    )


def _is_plain_load(expr: Expr, variables: tuple[Var, ...]) -> bool:
    return isinstance(expr, Element) and not any(variables[-1] in position.free for position in expr.children)


def _repeat_cycles(expr: Expr) -> float:
    if not isinstance(expr, Apply):
        return OTHER_REPEAT_CYCLES
    with_number = any(isinstance(operand, Constant) for operand in expr.operands)
    opcode = OPCODES.get(expr.operator + "_scalar" * with_number)
    return opcode.repeat_cycles if opcode else OTHER_REPEAT_CYCLES


def _most_alive(values: list[Expr]) -> int:
    """Values are made in this order, and each may take the place of an operand that it reads last."""
    last_reader = {operand: place for place, value in enumerate(values) for operand in value.children}
    alive, most = set[Expr](), 0
    for place, value in enumerate(values):
        alive = {other for other in alive if last_reader.get(other, place) > place} | {value}
        fills = sum(isinstance(operand, Constant) for operand in value.children[1:]) * (
            len(value.children) == 3
        )
        most = max(most, len(alive) + fills)
    return most
