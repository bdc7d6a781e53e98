"""How a statement walks through memory, and layouts that suit that."""

import math
from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine


def stride(access: Element, variable: Var) -> float:
    """The distance in elements between neighbours along `variable`; infinite where it isn't regular."""
    step = sym.coefficient(access.address, variable)
    return math.inf if step is None else max(map(abs, sym.bounds(step)))


def contiguous_variable(access: Element, variables: Iterable[Var]) -> Var | None:
    return next((v for v in variables if sym.coefficient(access.address, v) == 1), None)


def points(variables: Iterable[Var]) -> int:
    return math.prod(sym.most(variable.size) for variable in variables)


def lanes(stage: Assign, machine: Machine) -> int:
    """About how many points one vector instruction covers."""
    return machine.vector_bytes // max(4, *(access.dtype.itemsize for access in stage.accesses))


def memory_order(stage: Assign) -> tuple[Var, ...]:
    """The stage's variables, outermost first, as its largest access with a known layout has them."""
    placed = [access for access in stage.accesses if access.buffer.strides is not None]
    if not placed:
        return stage.variables
    main = max(placed, key=lambda access: points(access.free.intersection(stage.variables)))
    # Variables that it doesn't use keep their places.
    used = iter(sorted((v for v in stage.variables if v in main.free), key=lambda v: -stride(main, v)))
    return tuple(next(used) if variable in main.free else variable for variable in stage.variables)


def dimension_order(target: Element, order: tuple[Var, ...]) -> list[int]:
    """The target's dimensions, outermost first, so that a walk in `order` writes it in sequence."""

    def place(dimension: int) -> int:
        return max((order.index(v) for v in sym.free(target.index[dimension]) if v in order), default=-1)

    dimensions = range(len(target.index))
    moving = iter(sorted((d for d in dimensions if place(d) >= 0), key=place))
    return [next(moving) if place(d) >= 0 else d for d in dimensions]


def lay_out_workspace(stages: list[Assign]) -> None:
    """Gives each intermediate the memory order of what it is first computed from."""
    for stage in stages:
        buffer = stage.target.buffer
        if buffer.strides is None:
            order = stage.variables if stage.kind == "contract" else memory_order(stage)
            buffer.strides = sym.dense_strides(buffer.shape, dimension_order(stage.target, order))


def bypasses_caches(buffer: Buffer, machine: Machine) -> bool:
    """Whether a result is so large that caching it would only push out everything else."""
    return buffer.space in ("result", "workspace") and buffer.nbytes >= machine.shared.size // 2


def factors(contraction: Assign) -> tuple[ex.Expr, ex.Expr]:
    left, right = contraction.value.children
    return left, right


def own_variables(contraction: Assign) -> tuple[list[Var], list[Var]]:
    """The output variables that only the left factor has, and those that only the right has."""
    left, right = factors(contraction)
    own_left, own_right = (
        [v for v in contraction.axes if v in a.free and v not in b.free]
        for a, b in ((left, right), (right, left))
    )
    return own_left, own_right
