"""Changes a tile's type, in as many steps as the vector unit needs."""

import itertools

from tilewright.ir.dtypes import BOOL, F16, F32, I32, I64, U8, U32, U64, DType
from tilewright.npu.isa import CONVERSIONS, Window
from tilewright.npu.lowering.selection.code import Code

# The same bits, for values that both types hold.
_STAND_INS = {BOOL: U8, U32: I32, U64: I64}


def route(source: DType, target: DType) -> tuple[DType, ...] | None:
    """The types on the way. A wide integer can only be the end, for values that int32 holds."""
    if source in (I64, U32, U64):
        return None
    first, last = (_STAND_INS.get(dtype, dtype) for dtype in (source, target))
    routes = (
        [(first,)] if first == last else [(first, *via, last) for via in ((), (F32,), (F16,), (F32, F16))]
    )
    return next(
        (r for r in routes if all(b in CONVERSIONS.get(a, ()) for a, b in itertools.pairwise(r))), None
    )


def converted(window: Window, dtype: DType, code: Code) -> Window:
    if window.dtype == dtype:
        return window
    steps = route(window.dtype, dtype)
    assert steps is not None
    window = window.as_type(steps[0])
    for step in steps[1:]:
        window = code.emit("convert", code.fresh("converted", step, *window.shape), standard(window, code))
    return window.as_type(dtype)


def standard(window: Window, code: Code) -> Window:
    """With the pitch of a fresh tile of its shape."""
    fresh = code.fresh("moved", window.dtype, *window.shape)
    if window.rows == 1 or window.pitch == fresh.pitch:
        return window
    code.move(fresh, window)
    return fresh
