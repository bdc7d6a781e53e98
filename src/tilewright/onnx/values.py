"""The tensors of a traced model, and how operators read numbers from them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tilewright.composites import checks, constants
from tilewright.frontend.integers import Boolean, Integer, unwrap, wrap
from tilewright.frontend.operands import as_array, lift
from tilewright.frontend.traced import NeedsValue, Traced
from tilewright.frontend.tracer import Tracer
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, I32, I64, Array, DType
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Input, Node

# A tensor with more elements than this is data, and not a shape or a list of axes.
MOST_ENTRIES = 64
LISTED_DTYPES = (I64, I32, BOOL)


class Listed(Tracer):
    """A small tensor whose `entries` are Python ints or bools, or formulas over sizes, in an object array."""

    def __init__(self, entries: Array, dtype: DType) -> None:
        flat = list(entries.flat)
        tensor = (
            as_array(flat[0] if len(flat) == 1 else flat, dtype).reshape(entries.shape)
            if _has_formulas(entries)
            else lift(entries.astype(dtype))
        )
        super().__init__(Tracer.fresh(tensor.node).storage)
        self.entries = entries


def _has_formulas(entries: Array) -> bool:
    return any(isinstance(entry, Integer) for entry in entries.flat)


def boxed(value: Any) -> Array:
    """A number or a tuple of them as an object array. `np.array` would ask a formula for its value."""
    items = value if isinstance(value, tuple) else (value,)
    return np.fromiter(items, object, len(items)).reshape(len(items) if items is value else ())


def _is_small(x: Any) -> bool:
    return x.dtype in LISTED_DTYPES and type(x.size) is int and x.size <= MOST_ENTRIES


def entries_of(x: Any) -> Array | None:
    """The entries of a tensor, if it is small and they are known while tracing."""
    if isinstance(x, Listed):
        return x.entries
    is_known = isinstance(x, Tracer) and _is_small(x) and constants.is_constant(x.node)
    return constants.value_of(x.node).astype(object) if is_known else None


def constant(array: Array) -> Tracer:
    """A tensor over the array's own memory, which must never change."""
    if _is_small(array):
        return Listed(array.astype(object), array.dtype)
    if array.size <= 1:
        return lift(array)
    array.flags.writeable = False
    return Tracer.fresh(Input(Buffer("weight", "constant", array.dtype, array.shape, data=array)))


def integers(x: Any) -> list[Any]:
    """The elements of an attribute or a tensor as Python ints, which may be formulas or wait for the run."""
    if not isinstance(x, Tracer):
        return list(np.ravel(x).tolist())
    if (entries := entries_of(x)) is not None:
        return list(entries.flat)
    return [wrap(unwrap(element)) for element in x.reshape(-1)]


def integer(x: Any) -> Any:
    (only,) = integers(x)
    return only


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """One of two ints, by a condition that only the run may be able to tell."""
    if type(condition) is not Boolean:
        return chosen if condition else otherwise
    return wrap(unwrap(np.where(as_array(condition), chosen, otherwise)))


class NeedsInputs(NeedsValue):
    """A value that decides a program's structure, such as an axis, is computed from these `arguments`."""

    def __init__(self, variables: Iterable[Var], purpose: str, sources: Iterable[Node | None]) -> None:
        super().__init__(
            variables, f"{purpose} must be a constant, or come from the model's small inputs alone"
        )
        self.arguments = {buffer for node in sources if node for buffer in _arguments_behind(node)}

    @staticmethod
    def behind(error: NeedsValue) -> "NeedsInputs":
        if isinstance(error, NeedsInputs):
            return error
        return NeedsInputs(error.variables, "a size here", map(checks.source_of, error.variables))


def known(x: Any, purpose: str) -> Any:
    """An attribute or a tensor as Python numbers in nested lists. The program is then tied to them."""
    if not isinstance(x, Traced):
        return x
    try:
        return np.asarray(x.known(purpose, "")).tolist()
    except NeedsValue as error:
        raise NeedsInputs(error.variables, purpose, [x.node]) from None


def known_axes(axes: Any) -> tuple[int, ...]:
    return tuple(np.ravel(known(axes, "an axis")).tolist())


def _arguments_behind(node: Node) -> Iterator[Buffer]:
    for unknown in set(constants.unknowns(node)):
        if isinstance(unknown, Buffer):
            yield unknown
        elif isinstance(unknown, Var) and (source := checks.source_of(unknown)) is not None:
            yield from _arguments_behind(source)
