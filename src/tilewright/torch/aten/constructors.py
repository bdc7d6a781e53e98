"""Tensors made from nothing, or from another's shape."""

from typing import Any

from tilewright.frontend.operations.constructors import arange, full
from tilewright.torch.aten.table import cast, lowers
from tilewright.torch.examples import dtype_of


def _filled(node: Any, shape: Any, value: Any, **placement: Any) -> Any:
    return full(tuple(shape), cast(value, dtype_of(node)))


lowers("full.default", with_node=True)(_filled)
lowers("full_like", with_node=True)(lambda node, x, value, **_: _filled(node, x.shape, value))
lowers("fill", with_node=True)(lambda node, x, value: _filled(node, x.shape, value))
lowers("scalar_tensor", with_node=True)(lambda node, value, **_: _filled(node, (), value))
# These are free, so that PyTorch can fill one with random numbers without waiting for a compiled part.
lowers("empty.memory_format empty_strided empty_permuted", with_node=True, is_free=True)(
    lambda node, shape, *_, **__: _filled(node, shape, 0)
)


def _keeps_fractions(node: Any, *bounds: Any, **placement: Any) -> bool:
    return dtype_of(node).kind == "f" or not any(isinstance(bound, float) for bound in bounds)


@lowers("arange", when=_keeps_fractions)
def counting(*bounds: Any, **placement: Any) -> Any:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if all(isinstance(bound, int) for bound in bounds):
        return arange(start, end, step)
    return start + arange(arange(start, end, step).size) * step


@lowers("prims::iota")
def iota(length: Any, *, start: Any, step: Any, **placement: Any) -> Any:
    return start + arange(length) * step
