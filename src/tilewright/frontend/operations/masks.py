"""`x[mask]`, for a mask that is computed at run time.

Its length depends on values, so it is never built. Element-wise work runs on all of `x` instead, and the
mask applies when the result is stored or summed.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilewright.composites import constants, views
from tilewright.composites import elementwise as el
from tilewright.errors import Location
from tilewright.frontend.diagnostics import KEEP_THE_SHAPE, compile_error
from tilewright.frontend.operands import as_operand, convert, holds_traced
from tilewright.frontend.tracer import Traced, Tracer
from tilewright.ir.dtypes import DType
from tilewright.ir.tensor import Node

ELEMENTWISE = {np.clip, np.where, np.round, np.around, np.nan_to_num, np.isclose}
REDUCTIONS = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}


@dataclass(eq=False, repr=False)
class Selection(Traced, NDArrayOperatorsMixin):
    """The elements of `values` where `mask` holds. `trailing` dimensions follow those that it covers."""

    values: Tracer
    mask: Node
    trailing: int
    location: Location | None

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def holding(self, values: Tracer) -> "Selection":
        return replace(self, values=values)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        message = "a boolean mask gives a shape that depends on values, which isn't supported yet"
        raise compile_error(f"{message}. {KEEP_THE_SHAPE}", location=self.location)

    known = __len__ = __getitem__ = __setitem__ = refuse

    def _aligned_mask(self) -> Node:
        return views.reshape(self.mask, self.mask.shape + (1,) * self.trailing)

    def _spread(self, operand: Any) -> Any:
        """An operand that gives every element of `values` what this one gives the selected ones."""
        if isinstance(operand, Selection):
            same_rank = (operand.trailing, operand.values.ndim) == (self.trailing, self.values.ndim)
            return (
                operand.values
                if same_rank and constants.same_value(operand.mask, self.mask)
                else self.refuse()
            )
        operand = operand if operand is None else as_operand(operand)
        if not isinstance(operand, Tracer) or operand.ndim <= self.trailing:
            return operand
        return operand[0] if operand.ndim == self.trailing + 1 and len(operand) == 1 else self.refuse()

    def store(self, value: Any) -> None:
        chosen = convert(self._spread(value), self.dtype)
        self.values.assign(el.where(self._aligned_mask(), chosen, self.values.node))

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A NumPy function or ufunc that has this selection among its operands."""
        if function in REDUCTIONS and len(args) == 1 and set(keywords) <= {"dtype", "ddof"}:
            return function(self.values, where=Tracer.fresh(self._aligned_mask()), **keywords)
        is_ufunc = isinstance(function, np.ufunc) and not function.signature and function.nout == 1
        # Of all ufuncs, only this one could raise for an element that isn't selected.
        guard = {"where": Tracer.fresh(self._aligned_mask())} if function is np.power else {}
        if is_ufunc and set(keywords) == {"out"} and keywords["out"][0] is self:
            function(*map(self._spread, args), out=self.values, **guard)
            return self
        is_elementwise = is_ufunc or (function in ELEMENTWISE and (function is not np.where or args[1:]))
        if not is_elementwise or holds_traced(tuple(keywords.values())):
            self.refuse()
        return self.holding(function(*map(self._spread, args), **keywords | guard))

    def astype(self, dtype: Any) -> "Selection":
        return self.holding(self.values.astype(dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        function: Any = vars(np).get(name)
        return partial(function, self) if function in ELEMENTWISE | REDUCTIONS else self.refuse()

    def __repr__(self) -> str:
        return f"<selection from {self.values!r}>"


def first_selection(operands: Iterable[Any]) -> Selection | None:
    return next((x for x in operands if isinstance(x, Selection)), None)
