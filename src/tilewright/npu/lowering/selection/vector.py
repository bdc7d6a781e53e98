"""Instructions for one nest of a vector core: a map or a reduction over a tile."""

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import F32, I32
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Nest
from tilewright.npu.isa import Register, Window
from tilewright.npu.lowering.arithmetic.composition import composed
from tilewright.npu.lowering.arithmetic.narrowing import can_work, working_type
from tilewright.npu.lowering.orientation import TILE_REDUCERS
from tilewright.npu.lowering.selection.code import Code, shape_of
from tilewright.npu.lowering.selection.conversions import converted, route
from tilewright.npu.lowering.selection.values import Values, cell


def select_nest(nest: Nest, code: Code) -> None:
    (stage,) = nest.body
    code.location, values = stage.location, Values(code, nest.order)
    target, value = composed(stage.target), composed(stage.value)
    assert isinstance(target, Element)
    if stage.reducer and stage.reducer in TILE_REDUCERS and value.dtype in (F32, I32):
        _put(target, _reduced(stage.replace(target=target, value=value), values, code), values, code)
    elif stage.reducer:
        _one_by_one(target, ex.apply(stage.reducer, target, value), values, code)
    elif nest.order and values.axes(target) == nest.order and (window := _mapped(value, values, code)):
        _put(target, window, values, code)
    else:
        _one_by_one(target, value, values, code)


def _mapped(value: Expr, values: Values, code: Code) -> Window | None:
    if isinstance(value, Element) and values.axes(value) == values.variables:
        return values.window(value)
    if not can_work(value) or not route(working_type(value.dtype), value.dtype):
        return None
    narrowed = values.narrowed(value)
    # Storing a 16-bit float rounds it anyway.
    if value.dtype.itemsize == 2 and narrowed.dtype == F32 and values.axes(value) == values.variables:
        return values.window(ex.cast(narrowed, value.dtype))
    return converted(values.spread(narrowed, values.variables), value.dtype, code)


def _reduced(stage: Assign, values: Values, code: Code) -> Window:
    assert stage.reducer
    terms = values.spread(values.narrowed(stage.value), values.variables)
    name = f"{'row' if values.variables[-1] in stage.over else 'column'}_{TILE_REDUCERS[stage.reducer]}"
    result = code.emit(name, code.fresh(name, terms.dtype, *shape_of(stage.axes)), terms)
    if stage.resume == 0:
        return result
    earlier = values.window(stage.target)
    return code.emit(stage.reducer, code.fresh(name, terms.dtype, *result.shape), earlier, result)


def _put(target: Element, window: Window, values: Values, code: Code) -> None:
    axes = values.axes(target)
    if home := code.home(target, axes):
        if home != window:
            code.move(home, window)
        code.forget([target.buffer])
        return
    if not values.copy("store", window, target):
        values.prepare(list(target.children))
        with code.over(axes):
            held = code.emit("read", Register.fresh(window.dtype), cell(window, axes))
            code.emit("write", values.place(target), held)
    code.forget([target.buffer])
    if not target.children:
        code.remember(values.key(target), window)


def _one_by_one(target: Element, value: Expr, values: Values, code: Code) -> None:
    values.prepare([value, target])
    with code.over(values.variables):
        held = values.scalar(value)
        code.emit("write", values.place(target), held)
    code.forget([target.buffer])
