"""Contractions on the tensor cores."""

import math
from collections.abc import Callable

from tilewright.cuda import factors
from tilewright.cuda.codegen import operators
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.codegen.descriptors import COPY_ALIGNMENT
from tilewright.cuda.codegen.frame import Frame
from tilewright.cuda.codegen.tensors import Tensor, type_name
from tilewright.cuda.lowering.windows import walkers
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BF16, F32, I32, DType
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

Axes = tuple[Var, ...]
# The text of a factor in a type, as the left matrix (0) or the right (1).
Operand = Callable[[ex.Expr, DType, int], str]


def dot(frame: Frame, stage: Assign, starts: dict[Var, str], first: Tensor | None) -> Tensor:
    """`first` plus the contraction, for the stage's open axes. Variables may share a matrix's side."""
    rows, columns = map(frame.axes, access.own_variables(stage))
    terms = frame.axes(stage.over)

    def matrix(tensor: Tensor, *sides: Axes) -> str:
        text = frame.spread(tensor, sum(sides, ())).text
        return text if all(len(side) == 1 for side in sides) else f"tl.reshape({text}, {flat(*sides)})"

    def flat(*sides: Axes) -> tuple[int, ...]:
        return tuple(math.prod(frame.shape(side)) for side in sides)

    # Sums of int8 are made in int32, which wraps round to the same values.
    dtype, summed_as = stage.value.dtype, F32 if stage.value.dtype == F32 else I32
    zeros = f"tl.full({flat(rows, columns)}, 0, {type_name(summed_as)})"
    start = operators.cast(matrix(first, rows, columns), dtype, summed_as) if first else zeros
    total = frame.writer.define("total", start)
    types = factors.factor_types(stage)
    is_mixed = set(types) == {F32, BF16} and not frame.context.is_fast
    small = frame.writer.define("small", zeros) if is_mixed else ""
    with frame.opened(stage.over) as inner:

        def operand(factor: ex.Expr, dtype: DType, side: int) -> str:
            tensor = _factor(frame, stage, factor, dtype, starts | inner)
            return matrix(tensor, *((terms, columns) if side else (rows, terms)))

        if is_mixed:
            _add_mixed(frame.context, stage, operand, total, small)
        elif any(map(factors.stored_parts, access.factors(stage))):
            _add_by_parts(frame.context, stage, operand, total)
        else:
            _add(frame.context, stage, operand, total)
    if is_mixed:  # An infinity leaves NaN in the small products, and the large ones alone are then right.
        frame.writer.line(f"{total} = {total} + finite_or_zero({small})")
    total, is_flat = operators.cast(total, summed_as, dtype), len(rows + columns) > 2
    return Tensor(f"tl.reshape({total}, {frame.shape(rows + columns)})" if is_flat else total, rows + columns)


def _add(context: Context, stage: Assign, operand: Operand, total: str) -> None:
    types = factors.factor_types(stage)
    types = types if types[0] == types[1] else (F32, F32)
    operands = ", ".join([*map(operand, access.factors(stage), types, (0, 1)), total])
    if types[0] == F32:
        # Six bfloat16 products give all of float32's precision, in less time than its own unit.
        product = f"tl.dot({operands}, input_precision={'tf32' if context.is_fast else 'bf16x6'!r})"
    else:
        product = f"tl.dot({operands}{', out_dtype=tl.int32' * (stage.value.dtype != F32)})"
    context.writer.code(f"{total} = {product}")


def _add_mixed(context: Context, stage: Assign, operand: Operand, total: str, small: str) -> None:
    """A float32 factor in three parts, by a bfloat16 one."""
    writer, side = context.writer, factors.factor_types(stage).index(F32)
    wide, narrow = access.factors(stage)[:: 1 - 2 * side]
    other = writer.define("factor", operand(narrow, BF16, 1 - side))
    parts = [operand(part, BF16, side) for part in factors.stored_parts(wide)]
    if not parts:
        parts = list(map(writer.name, ("high", "middle", "low")))
        writer.line(f"{', '.join(parts)} = three_parts({operand(wide, F32, side)})")
    high, middle, low = (", ".join((part, other)[:: 1 - 2 * side]) for part in parts)
    writer.code(f"{small} = tl.dot({middle}, tl.dot({low}, {small}))")
    writer.code(f"{total} = tl.dot({high}, {total})")


def _add_by_parts(context: Context, stage: Assign, operand: Operand, total: str) -> None:
    """The tensor cores truncate as they add, so each step's products are summed apart, smallest first."""
    left, right = (
        [context.writer.define("part", operand(part, BF16, side)) for part in parts]
        for side, factor in enumerate(access.factors(stage))
        for parts in [factors.stored_parts(factor) or factors.split(factor)]
    )
    step = context.writer.define("step", f"tl.dot({left[2]}, {right[0]})")
    for ours, theirs in ((0, 2), (1, 1), (1, 0), (0, 1), (0, 0)):
        context.writer.line(f"{step} = tl.dot({left[ours]}, {right[theirs]}, {step})")
    context.writer.line(f"{total} = {total} + {step}")


def _factor(frame: Frame, stage: Assign, factor: ex.Expr, dtype: DType, starts: dict[Var, str]) -> Tensor:
    """With zeros past the last term, as anything else there might be NaN."""
    source, context = factors.narrowest(factor, stage)[0], frame.context
    is_in_memory = isinstance(source, Element) and source.buffer not in context.placement.registers
    if is_in_memory and isinstance(source, Element) and source.free.issuperset(stage.over):
        value = _copied(frame, stage, source, starts) or frame.load(source, other="0")
    else:
        value = frame.value(source)
        if inside := frame.within(stage.over):
            zero = Tensor(operators.literal(ex.constant(0, source.dtype), "where"))
            value = frame.combined("tl.where({}, {}, {})", inside, value, zero)
    return Tensor(operators.cast(value.text, source.dtype, dtype), value.axes)


def _copied(frame: Frame, stage: Assign, element: Element, starts: dict[Var, str]) -> Tensor | None:
    """The factor as the copy engine brings it, if that can. It gives zeros outside the whole buffer."""
    variables, buffer = walkers(element, stage), element.buffer
    if variables is None or frame.context.may_have_failed:
        return None
    offsets = [entry if v is None else entry - v for entry, v in zip(element.index, variables, strict=True)]
    for variable, offset, size, stride in zip(variables, offsets, buffer.shape, buffer.layout, strict=True):
        if variable in stage.over and frame.within([variable]) and offset + variable.size != size:
            return None
        if stride == 1 and sym.known_divisor(offset * buffer.dtype.itemsize) % COPY_ALIGNMENT:
            return None
    box = tuple(1 if variable is None else frame.lanes[variable] for variable in variables)
    if (descriptor := frame.context.describe(element, box)) is None:
        return None
    name, order = descriptor
    corner, axes = list[str](), list[Var]()
    for dimension in order:
        offset, variable = offsets[dimension], variables[dimension]
        parts = [frame.sized(offset, False).text] if offset != 0 else []
        parts += [starts[variable]] if variable is not None and starts[variable] != "0" else []
        corner.append(" + ".join(parts) or "0")
        axes += frame.axes([variable] if variable is not None else [])
    text = f"{name}.load([{', '.join(corner)}])"
    text = text if len(axes) == len(order) else f"tl.reshape({text}, {frame.shape(axes)})"
    return frame.named(buffer.name, Tensor(text, tuple(axes)))
