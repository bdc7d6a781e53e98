"""`x[mask]`, for a mask that is computed at run time.

Its length depends on values, so it is never built. Element-wise work runs on all of `x` instead, and the
mask applies when the result is stored or summed.
"""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilewright.composites import constants, views
from tilewright.composites import elementwise as el
from tilewright.frontend.diagnostics import KEEP_THE_SHAPE, compile_error
from tilewright.frontend.operands import as_operand, convert
from tilewright.frontend.tracer import Traced, Tracer
from tilewright.ir.dtypes import DType
from tilewright.ir.tensor import Node


def _refuse() -> NoReturn:
    raise compile_error(
        f"a boolean mask gives a shape that depends on values, which isn't supported yet. {KEEP_THE_SHAPE}"
    )


@dataclass(eq=False, repr=False)
class Selection(Traced, NDArrayOperatorsMixin):
    """The elements of `values` where `mask` holds. `trailing` dimensions follow those that it covers."""

    values: Tracer
    mask: Node
    trailing: int

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def holding(self, values: Tracer) -> "Selection":
        return Selection(values, self.mask, self.trailing)

    def _aligned_mask(self) -> Node:
        return views.reshape(self.mask, self.mask.shape + (1,) * self.trailing)

    def spread(self, operand: Any) -> Any:
        """An operand that gives every element of `values` what this one gives the selected ones."""
        if isinstance(operand, Selection):
            if operand.trailing != self.trailing or not constants.same_value(operand.mask, self.mask):
                _refuse()
            return operand.values
        operand = as_operand(operand)
        if isinstance(operand, Tracer) and operand.ndim > self.trailing:
            leading = operand.ndim - self.trailing
            if leading > 1 or operand.shape[0] != 1:
                _refuse()
            return operand[0]
        return operand

    def store(self, value: Any) -> None:
        chosen = convert(self.spread(value), self.dtype)
        self.values.assign(el.where(self._aligned_mask(), chosen, self.values.node))

    def astype(self, dtype: Any) -> "Selection":
        return self.holding(self.values.astype(dtype))

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all) or args[1:] or keywords:
            _refuse()
        return function(self.values, where=Tracer.fresh(self._aligned_mask()))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in ("sum", "prod", "mean", "var", "std", "any", "all"):
            _refuse()
        return lambda *args, **keywords: getattr(np, name)(self, *args, **keywords)

    def known(self, purpose: str, way_out: str) -> NoReturn:
        _refuse()

    def __len__(self) -> int:
        _refuse()

    def __getitem__(self, key: Any) -> NoReturn:
        _refuse()

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        _refuse()

    def __repr__(self) -> str:
        return f"<selection from {self.values!r}>"


def apply(ufunc: np.ufunc, inputs: tuple[Any, ...], out: tuple[Any, ...] = (), **keywords: Any) -> Selection:
    first = next(x for x in inputs if isinstance(x, Selection))
    if (
        ufunc.signature
        or ufunc.nout != 1
        or "where" in keywords
        or not all(isinstance(x, Selection) for x in out)
    ):
        _refuse()
    values = ufunc(*map(first.spread, inputs), out=first.spread(out[0]) if out else None, **keywords)
    return out[0] if out else first.holding(values)
