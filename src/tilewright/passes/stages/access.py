"""How a statement walks through memory, and layouts that suit that."""

import math
from collections.abc import Iterable, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.graph import bends
from tilewright.passes.graph.unrolling import SHORT_AXIS

# A stride that isn't known can't be treated as a small one.
LEAST_UNKNOWN_STRIDE = 8
# A size that can't exceed this is laid out as if it were that large, which makes the strides known.
LARGEST_PADDED = 4096
# Up to this stride, loading a vector's whole span and picking lanes beats loading each one.
DENSE_STRIDE = 4


def stride(access: Element, variable: Var) -> float:
    """The distance in elements between neighbours along `variable`, but for a border; or infinite."""
    step = access.step(variable)
    if step is None:
        step = sym.coefficient(bends.straightened(access.address, variable)[0], variable)
    if isinstance(step, sym.Sym):
        return max(abs(sym.typical(step)), LEAST_UNKNOWN_STRIDE)
    return math.inf if step is None else abs(step)


def contiguous_variable(access: Element, variables: Iterable[Var]) -> Var | None:
    return next((v for v in variables if access.step(v) == 1), None)


def continues(stages: Iterable[Assign], outer: Var, inner: Var) -> bool:
    """Whether one step of `outer` is always the same as running on past the end of `inner`."""
    for expr in (expr for stage in stages for expr in (stage.target, *stage.expressions)):
        for integer in [expr.address] if isinstance(expr, Element) else expr.integers:
            far, near = sym.coefficient(integer, outer), sym.coefficient(integer, inner)
            if far is None or near is None or far != near * inner.size or {outer, inner} & sym.free(near):
                return False
    return True


def points(variables: Iterable[Var]) -> int:
    """A likely number, for choices that affect only speed."""
    return math.prod(max(1, sym.typical(variable.size)) for variable in variables)


def used(value: ex.Expr, stage: Assign) -> list[Var]:
    """The stage's variables along which the value varies."""
    return [variable for variable in stage.variables if variable in value.free]


def padded(size: Int) -> Int:
    return max(0, sym.most(size)) if sym.most(size) <= LARGEST_PADDED else size


def lanes(stage: Assign, machine: Machine) -> int:
    """About how many points one vector instruction covers."""
    return machine.vector_bytes // max(4, *(access.dtype.itemsize for access in stage.accesses))


def memory_order(stage: Assign) -> tuple[Var, ...]:
    """The stage's variables, outermost first, as its largest access with a known layout has them."""
    placed = [access for access in stage.accesses if access.buffer.strides is not None]
    if not placed:
        return stage.variables
    main = max(placed, key=lambda access: points(used(access, stage)))
    # Variables that it doesn't use keep their places.
    ordered = iter(sorted(used(main, stage), key=lambda v: (-_rough_stride(main, v), points([v]))))
    return tuple(next(ordered) if variable in main.free else variable for variable in stage.variables)


def channels_first(stage: Assign) -> tuple[Var, ...]:
    """That order, except that a very short innermost variable goes before a long one, as vectors prefer."""
    order = memory_order(stage)
    if len(order) < 2 or stage.kind not in ("map", "reduce"):
        return order
    *outer, long, short = order
    is_narrow = sym.most(short.size) <= SHORT_AXIS and points([long]) >= SHORT_AXIS**2
    return (*outer, short, long) if is_narrow and not continues([stage], long, short) else order


def _rough_stride(access: Element, variable: Var) -> float:
    """A variable that moves irregularly counts with the stride of the dimension that it indexes."""
    if (step := stride(access, variable)) < math.inf or not access.buffer.strides:
        return step
    moved = [s for s, at in zip(access.buffer.strides, access.index, strict=True) if variable in sym.free(at)]
    return abs(sym.typical(moved[0])) if len(moved) == 1 and not access.children else step


def _dimension_order(target: Element, order: Sequence[Var]) -> list[int]:
    def place(dimension: int) -> int:
        return max((order.index(v) for v in sym.free(target.index[dimension]) if v in order), default=-1)

    dimensions = range(len(target.index))
    moving = iter(sorted((d for d in dimensions if place(d) >= 0), key=place))
    return [next(moving) if place(d) >= 0 else d for d in dimensions]


def lay_out(stage: Assign, order: Sequence[Var]) -> None:
    """Gives a target with no layout yet the one that a walk in `order` writes in sequence."""
    buffer = stage.target.buffer
    if buffer.strides is None:
        buffer.strides = sym.dense_strides(map(padded, buffer.shape), _dimension_order(stage.target, order))


def lay_out_workspace(stages: Iterable[Assign]) -> None:
    """Each intermediate takes the memory order of what it is first computed from."""
    for stage in stages:
        lay_out(stage, stage.variables if stage.kind in ("contract", "sort") else memory_order(stage))


def is_far(element: Element, machine: Machine) -> bool:
    """Or may be, at a later call: a needless prefetch costs far less than a missing one."""
    return element.buffer.space != "local" and element.buffer.nbytes > machine.largest_private.size


def bypassing_bytes(machine: Machine) -> int:
    """A result this large is written past the caches, as caching it would only push out everything else."""
    return machine.shared.size // 2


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
