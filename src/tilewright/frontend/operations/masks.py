"""`x[mask]`, for a mask that is computed at run time.

The selected elements are packed together only when something needs them so. Until then, element-wise work
runs on all of `x`, and the mask applies when the result is stored or summed.
"""

import contextvars
import functools
from typing import Any

import numpy as np

from tilewright.composites import compaction, constants, indexing, views
from tilewright.composites import elementwise as el
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.operands import as_operand, assigned, holds_traced
from tilewright.frontend.trace import Storage
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import DType
from tilewright.ir.tensor import Node, Shape, current_scope

ELEMENTWISE = {np.clip, np.where, np.round, np.around, np.nan_to_num, np.isclose, np.astype}
REDUCTIONS = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}


class Selection(Tracer):
    """The elements of `values` where `mask` holds. `trailing` dimensions follow those that it covers."""

    def __init__(self, values: Tracer, mask: Node, trailing: int) -> None:
        self.values, self.mask, self.trailing = values, mask, trailing
        self.region, self.writeable, self._last_read = None, True, None
        self._scope, self._context = current_scope(), contextvars.copy_context()

    def holding(self, values: Tracer) -> "Selection":
        return Selection(values, self.mask, self.trailing)

    def _packed_view(self) -> Tracer:
        place = self.values.ndim - self.mask.ndim - self.trailing
        positions = dict(enumerate(compaction.nonzero(self.mask), place))
        return self.values.seen_through(indexing.picking(self.values.sizes, positions, place))

    def _pack(self) -> Storage:
        # NumPy puts the mask's dimension outermost in memory.
        order = sorted(range(self.ndim), key=lambda axis: axis != self.ndim - self.trailing - 1)
        return Tracer.fresh(self._packed_view().node, order).storage

    @functools.cached_property
    def storage(self) -> Storage:  # type: ignore[override]
        """Its nodes belong where the selection was made, even if a loop or a branch is the first to ask."""
        return self._context.run(self._pack)

    @property
    def sizes(self) -> Shape:  # type: ignore[override]
        return self.storage.node.shape

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim - self.mask.ndim + 1

    @property
    def is_unpacked(self) -> bool:
        return "storage" not in vars(self) and current_scope() is self._scope

    def _aligned_mask(self) -> Tracer:
        return Tracer.fresh(views.reshape(self.mask, self.mask.shape + (1,) * self.trailing))

    def _spread(self, operand: Any) -> Any:
        """What gives every element of `values` what `operand` gives the selected ones, or NotImplemented."""
        if isinstance(operand, Selection) and operand.is_unpacked:
            alike = operand.trailing == self.trailing and constants.same_value(operand.mask, self.mask)
            return operand.values if alike else NotImplemented
        operand = operand if operand is None else as_operand(operand)
        if not isinstance(operand, Tracer) or operand.ndim <= self.trailing:
            return operand
        place = operand.ndim - self.trailing - 1
        if operand.sizes[place] != 1:
            return NotImplemented
        return Tracer.fresh(views.expand_dims(operand.node, range(place, place + self.mask.ndim - 1)))

    def store(self, value: Any) -> None:
        """Writes through to `values`."""
        if (spread := self._spread(value)) is NotImplemented:
            target = self._packed_view()
            target.assign(assigned(value, target))
        else:
            chosen = assigned(spread, self.values)
            self.values.assign(el.where(self._aligned_mask().node, chosen, self.values.node))

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A NumPy function or ufunc on this selection, without packing it; or NotImplemented."""
        if function in REDUCTIONS and len(args) == 1 and set(keywords) <= {"dtype", "ddof"}:
            return function(self.values, where=self._aligned_mask(), **keywords)
        if function is np.astype:
            return self.holding(self.values.astype(*args[1:], **keywords | {"copy": True}))
        is_ufunc = isinstance(function, np.ufunc) and not function.signature and function.nout == 1
        if not is_ufunc and (function not in ELEMENTWISE or (function is np.where and not args[1:])):
            return NotImplemented
        operands = list(map(self._spread, args))
        if any(operand is NotImplemented for operand in operands):
            return NotImplemented
        # Of all ufuncs, only this one could raise for an element that isn't selected.
        guard = {"where": self._aligned_mask()} if function is np.power else {}
        if is_ufunc and set(keywords) == {"out"} and keywords["out"][0] is self:
            function(*operands, out=self.values, **guard)
            return self
        if holds_traced(tuple(keywords.values())):
            return NotImplemented
        return self.holding(function(*operands, **keywords | guard))

    def __getattr__(self, name: str) -> Any:
        general, function = super().__getattr__(name), vars(np).get(name)

        def method(*args: Any, **keywords: Any) -> Any:
            result = perform(without_packing, function, (self, *args), keywords)
            return general(*args, **keywords) if result is NotImplemented else result

        return method if function in ELEMENTWISE | REDUCTIONS else general


def without_packing(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The result of a call whose operands include selections that can stay unpacked, or NotImplemented."""
    selection = next((x for x in args if isinstance(x, Selection) and x.is_unpacked), None)
    return NotImplemented if selection is None else selection.call(function, args, keywords)
