"""The ways in which a group may run: what goes along the matrix unit's lanes, and what is streamed."""

from collections.abc import Iterator

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import NonNegative
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.kernels.costs import Schedule
from tilewright.passes.kernels.masks import live_conditions
from tilewright.passes.kernels.streaming import Stream, find_stream
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.groups import Axis, Group
from tilewright.passes.stages.matrix import LEAST_PRODUCTS, LEAST_TERMS

LONGEST_KEPT_ROW = 256


def demoted(stage: Assign) -> Assign:
    if stage.kind != "contract" or matrix.packed_factor(stage):
        return stage
    left, right = access.factors(stage)
    rows, columns = (access.points(own) for own in access.own_variables(stage))
    worthwhile = (
        rows * columns * access.points(stage.over) >= LEAST_PRODUCTS
        and access.points(stage.over) >= LEAST_TERMS
    )
    regular = left.free & right.free >= set(stage.over) and left.free | right.free >= set(stage.axes)
    # One long vector times a matrix streams through memory; only along rows do dot products help with that.
    suitable = min(rows, columns) > 1 or (max(rows, columns) > 1 and _dot_variable(stage) is not None)
    numeric = stage.value.dtype.itemsize >= 4
    return stage if worthwhile and regular and suitable and numeric else stage.replace(kind="reduce")


def _dot_variable(contraction: Assign) -> Var | None:
    """The summed variable along which the contraction's largest operand is contiguous."""
    largest = max(
        contraction.loads, key=lambda load: access.points(access.used(load, contraction)), default=None
    )
    long_enough = [variable for variable in contraction.over if access.points([variable]) >= 2 * LEAST_TERMS]
    return access.contiguous_variable(largest, long_enough) if largest else None


def lane_choices(group: Group) -> list[frozenset[Var]]:
    contractions = [stage for stage in group.stages if stage.kind == "contract"]
    natural, dots = [], []
    for stage in contractions:
        if (packed := matrix.packed_column(stage)) is not None:
            natural.append(packed)
            dots.append(packed)
            continue
        left, right = access.own_variables(stage)
        column = min(left + right, key=lambda v: access.stride(stage.target, v))
        dots.append(column if (dot := _dot_variable(stage)) is None else dot)
        natural.append(column if left and right else dots[-1])
    choices = [natural, dots]
    for axis in group.axes:
        lanes = [axis.within(stage) for stage in contractions]
        if all(
            all(own := access.own_variables(s))
            and v in own[0] + own[1]
            and matrix.packed_column(s) in (v, None)
            for s, v in zip(contractions, lanes, strict=True)
        ):
            choices.append(lanes)
    return list(dict.fromkeys(map(frozenset, choices)))


def schedules(group: Group, private: set[Buffer], choices: list[frozenset[Var]]) -> Iterator[Schedule]:
    last = group.stages[-1]
    order = last.variables if last.kind == "contract" else access.memory_order(last)
    axes = sorted(group.axes, key=lambda axis: order.index(axis.within(last)))
    stream = find_stream(group, private)
    for lanes in choices:
        if not (stream and stream.maximum and lanes) or _is_short_and_unmasked(stream):
            yield Schedule(group, tuple(axes), _locals(axes, private), lanes)
        if stream:
            grid = [axis for axis in axes if set(axis.variables).isdisjoint(stream.axis.variables)]
            yield Schedule(
                group,
                tuple(grid),
                _locals(grid, private),
                lanes,
                stream,
                tuple(live_conditions(stream, grid)),
            )


def _is_short_and_unmasked(stream: Stream) -> bool:
    """Whether a softmax may as well keep whole rows, which spares it the rescaling."""
    masked = any(isinstance(expr, NonNegative) for stage in stream.inside for expr in stage.expressions)
    return sym.most(stream.axis.size) <= LONGEST_KEPT_ROW and not masked


def _locals(grid: list[Axis], private: set[Buffer]) -> frozenset[Buffer]:
    return frozenset(buffer for buffer in private if all(axis.dimension(buffer) is not None for axis in grid))
