"""Copies through locals, which give a statement its operands in the layout that it needs."""

from collections.abc import Mapping, Sequence

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element, Expr, Rewriter
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages import access


def local(name: str, dtype: DType, index: Sequence[Int], stage: Assign) -> Element:
    """An element of a new, dense local that is just large enough for `index`, over the stage's variables."""
    ends = {variable: variable.size - 1 for variable in stage.variables}
    bounded = (sym.most(entry) < access.LARGEST_PADDED for entry in index)
    shape = tuple(
        sym.most(e) + 1 if small else sym.substitute(e, ends) + 1
        for e, small in zip(index, bounded, strict=True)
    )
    return Element(Buffer(name, "local", dtype, shape, sym.dense_strides(shape)), tuple(index))


def copy(target: Element, value: Expr, serving: Assign) -> Assign:
    """`target = value`, over those of the served statement's variables that they use."""
    axes = tuple(variable for variable in serving.variables if variable in target.free)
    return Assign(target, value, axes, location=serving.location)


def set_aside(name: str, loads: Mapping[Element, Sequence[Var]], stage: Assign) -> list[Assign]:
    """Stages that copy each load to workspace, in the order given; then the stage on those copies."""
    copies: dict[Expr, Element] = {}
    for load, order in loads.items():
        copies[load] = local(name, load.dtype, order, stage)
        copies[load].buffer.space = "workspace"
    reading = stage.replace(value=Rewriter(rule=lambda expr: copies.get(expr, expr))(stage.value))
    return [*(copy(target, load, stage).renewed() for load, target in copies.items()), reading]


def innermost(variables: Sequence[Var], last: Var) -> list[Var]:
    return [*(variable for variable in variables if variable is not last), last]


def is_linear(element: Element, variables: Sequence[Var]) -> bool:
    slopes = (element.step(variable) for variable in variables)
    return all(slope is not None and sym.free(slope).isdisjoint(variables) for slope in slopes)


def in_chunks(stages: Sequence[Assign], most: int | None) -> tuple[Var | None, Sequence[Assign]]:
    """A loop variable, and the parts that each step runs: about `most` terms of the stages' reduction."""
    outer, *others = next(stage.over for stage in stages if stage.over)
    if most is None:
        return None, stages
    size = max(1, most // access.points(others))
    if isinstance(outer.size, int):
        size = -(-outer.size // -(-outer.size // size))
    size = sym.round_up(size, 8) if size > 8 else size
    if size >= sym.most(outer.size):
        return None, stages
    # Even a sum of no terms must store its zero.
    step = Var("c", sym.maximum(1, sym.ceil_divide(outer.size, size)))
    inner = Var(
        outer.name,
        size
        if isinstance(outer.size, int) and outer.size % size == 0
        else sym.minimum(size, outer.size - step * size),
    )
    parts = (stage.reindexed({outer: step * size + inner}, {outer: (inner,)}) for stage in stages)
    return step, [part.replace(resume=part.resume + step) if part.reduces else part for part in parts]
