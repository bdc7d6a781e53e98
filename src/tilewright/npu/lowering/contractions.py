"""Brings each contraction into the form that a cube core takes, or makes it an ordinary sum.

Afterwards its factors and its target are plain matrices in global memory. The last two of its axes are
the rows and the columns, and the last summed variable is the depth.
"""

import functools
from collections.abc import Iterable, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BF16, F16, F32, I8, I32, DType
from tilewright.ir.expressions import Apply, Element, Expr
from tilewright.ir.statements import Assign, If, Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.orientation import coalesced
from tilewright.passes.stages import access, staging

_NARROW = {F32: (F16, BF16), I32: (I8,)}


def operands(stage: Assign) -> tuple[Expr, Expr]:
    """The factors in the narrowest type that holds both, or that they may be rounded to."""
    left, right = access.factors(stage)
    if stage.factor_dtype is not None:
        return ex.cast(left, stage.factor_dtype), ex.cast(right, stage.factor_dtype)
    match left, right:
        case Apply("cast", (a,)), Apply("cast", (b,)) if a.dtype == b.dtype in _NARROW.get(left.dtype, ()):
            return a, b
    return left, right


def operand_type(stage: Assign) -> DType:
    return operands(stage)[0].dtype


def suits_cube(stage: Assign) -> bool:
    """A product with a vector is as quick on the vector cores, which have twice as many copy engines."""
    if not (
        stage.kind == "contract" and isinstance(stage.value, Apply) and stage.value.operator == "multiply"
    ):
        return False
    left, right = access.factors(stage)
    regular = left.free & right.free >= set(stage.over) and left.free | right.free >= set(stage.axes)
    sides = (*access.own_variables(stage), stage.over)
    has_sides = all(any(variable.size != 1 for variable in side) for side in sides)
    return (
        regular and has_sides and operand_type(stage) in (F32, F16, BF16, I8) and stage.value.dtype in _NARROW
    )


def for_the_cube(stage: Assign) -> list[Statement]:
    if not suits_cube(stage):
        return [stage.replace(kind="reduce") if stage.kind == "contract" else stage]
    # Rows and columns merge if both factors are broadcast along them.
    stage = _in_cube_order(merged if suits_cube(merged := coalesced(stage)) else stage)
    (*_, row, column), depth, whole = stage.axes, stage.over[-1], stage
    before: list[Statement] = []
    factors = []
    for factor, own in zip(operands(stage), (row, column), strict=True):
        if not is_matrix(factor, (own, depth), (own, depth)):
            walked = access.memory_order(Assign(_main_load(factor, stage), factor, stage.variables))
            last = sorted((own, depth), key=walked.index)
            index = [*(v for v in access.used(factor, stage) if v not in last), *last]
            before.append(
                staging.copy(packed := staging.local("packed", factor.dtype, index, stage), factor, stage)
            )
            factor = packed
        factors.append(ex.cast(factor, stage.value.dtype))
    stage = stage.replace(value=ex.apply("multiply", *factors), resume=0)
    after: list[Statement] = []
    if whole.resume != 0 or not is_matrix(stage.target, (row, column), (column,)):
        stage = stage.replace(target=staging.local("product", stage.value.dtype, stage.axes, stage))
        value = stage.target if whole.resume == 0 else ex.apply("add", whole.target, stage.target)
        after.append(Assign(whole.target, value, stage.axes, location=stage.location))
    return [*before, *_unless_empty(stage), *after]


def _main_load(factor: Expr, stage: Assign) -> Element:
    loads = (expr for expr in ex.walk([factor]) if isinstance(expr, Element))
    return max(loads, key=lambda load: access.points(access.used(load, stage)), default=stage.target)


def _in_cube_order(stage: Assign) -> Assign:
    """The columns are the side along which the target is contiguous."""
    sides = [[v for v in side if v.size != 1] for side in access.own_variables(stage)]
    factors = list(access.factors(stage))
    if any(stage.target.step(variable) == 1 for variable in sides[0]):
        sides, factors = sides[::-1], factors[::-1]
    row, column, depth = _longest(sides[0]), _longest(sides[1]), _longest(stage.over)
    column = next((variable for variable in sides[1] if stage.target.step(variable) == 1), column)
    return stage.replace(
        axes=tuple(staging.innermost(staging.innermost(stage.axes, row), column)),
        over=tuple(staging.innermost(stage.over, depth)),
        value=ex.apply("multiply", *factors),
    )


def _longest(variables: Iterable[Var]) -> Var:
    return max(variables, key=lambda variable: access.points([variable]))


def is_matrix(value: Expr, variables: Sequence[Var], may_be_contiguous: Sequence[Var]) -> bool:
    """Whether one copy can move it: its runs are contiguous, and follow each other without overlap."""
    if not isinstance(value, Element) or value.children or not staging.is_linear(value, variables):
        return False
    run = access.contiguous_variable(value, may_be_contiguous)
    steps = (value.step(variable) for variable in variables if variable is not run)
    return run is not None and all(step is not None and sym.at_most(run.size, step) for step in steps)


def _unless_empty(stage: Assign) -> list[Statement]:
    """The cube can't give the zeros of a sum of no terms."""
    shortest = functools.reduce(sym.minimum, (variable.size for variable in stage.over))
    if sym.at_most(1, shortest):
        return [stage]
    zeros = Assign(stage.target, ex.constant(0, stage.value.dtype), stage.axes, location=stage.location)
    return [If(ex.non_negative(-shortest), (zeros,)), If(ex.non_negative(shortest - 1), (stage,))]
