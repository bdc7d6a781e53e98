"""What a traced function gets in place of arrays and NumPy scalars."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any, TypeGuard, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilewright.composites import guards, views
from tilewright.composites.indexing import Region
from tilewright.frontend.diagnostics import compile_error, perform
from tilewright.frontend.dispatch import METHODS, PROPERTIES
from tilewright.frontend.integers import wrap, wrap_all
from tilewright.frontend.layouts import Layout, Order
from tilewright.frontend.trace import Storage, require_active
from tilewright.frontend.traced import Traced
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import DType, computed_as
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import IndexMap, Node, Shape, current_scope

__all__ = ["ScalarTracer", "Traced", "Tracer", "is_array"]


class Tracer(Traced, NDArrayOperatorsMixin):
    """An array: a `region` of a storage, or all of it where that is None."""

    def __init__(self, storage: Storage, region: Region | None = None, writeable: bool = True) -> None:
        self.storage, self.region, self.writeable = storage, region, writeable
        self.sizes: Shape = region.map.shape if region else storage.node.shape
        self._last_read: tuple[object, Node] | None = None

    @staticmethod
    def fresh(node: Node, order: Order | None = None) -> Tracer:
        """A new array, in C order unless another is given."""
        return Tracer(Storage(node, sym.dense_strides(node.shape, order)))

    @staticmethod
    def result(node: Node, order: Order | None = None) -> Tracer:
        """A new array, or a scalar if it has no dimensions, as most of NumPy's functions return."""
        return Tracer.fresh(node, order) if node.shape else ScalarTracer(Storage(node, ()))

    @property
    def node(self) -> Node:
        """The present contents."""
        contents = self.storage.readable()
        if self.region is None:
            return contents
        if self._last_read is None or self._last_read[0] != (contents, current_scope()):
            self._last_read = (contents, current_scope()), self.region.read(contents)
        return self._last_read[1]

    def seen_through(self, part: IndexMap | Region, writeable: bool = True) -> Tracer:
        """A view, which shares this array's storage."""
        region = part if isinstance(part, Region) else Region(part)
        region = self.region.part(region) if self.region else region
        is_whole = region.map.is_identity(self.storage.node.shape) and not region.positions
        return Tracer(self.storage, None if is_whole else region, self.writeable and writeable)

    def assign(self, value: Node, reducer: str | None = None) -> None:
        """Stores a value of this array's dtype in place, or combines it with what is there."""
        storage = self.storage
        require_active(storage.trace)
        if not self.writeable:
            raise ValueError("assignment destination is read-only")
        contents = storage.writable()
        rounds = computed_as(self.dtype) != self.dtype
        if self.region or reducer or storage.is_argument or rounds:
            storage.node = (self.region or Region.whole(self.sizes)).write(contents, value, reducer)
        else:
            storage.node = views.broadcast_to(value, self.sizes)

    def is_same_view(self, other: Tracer) -> bool:
        if self.storage is not other.storage or not (self.region and other.region):
            return self.storage is other.storage and self.region is other.region
        return self.region.same_as(other.region)

    @functools.cached_property
    def steps(self) -> tuple[sym.Int | None, ...]:
        """How far the address moves along each axis; None where a reshape has left no even step."""
        if self.region is None:
            return self.storage.strides
        address = guards.canonical(sym.dot(self.region.map.index, self.storage.strides))
        return tuple(sym.coefficient(address, i) if isinstance(i, Var) else 0 for i in self.region.map.axes)

    @property
    def layout(self) -> Layout:
        return Layout(self.sizes, cast(Shape, self.steps))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def shape(self) -> tuple[Any, ...]:
        """`sizes`, as Python ints."""
        return wrap_all(self.sizes)

    @shape.setter
    def shape(self, shape: object) -> None:
        raise compile_error("setting an array's shape isn't supported. Write x = x.reshape(shape)")

    @property
    def dtype(self) -> DType:
        return self.storage.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> Any:
        return wrap(sym.product(self.sizes))

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(perform, METHODS[name], self)
        if name in PROPERTIES:
            return perform(PROPERTIES[name], self)
        if name.startswith("_"):
            raise AttributeError(name)
        return METHODS["__getattr__"](self, name)

    def __getitem__(self, key: Any) -> Any:
        return perform(METHODS["__getitem__"], self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        perform(METHODS["__setitem__"], self, key, value)

    def __len__(self) -> int:
        if not self.sizes:
            raise compile_error("len() of unsized object", TypeError)
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __pow__(self, exponent: Any) -> Any:
        # ndarray takes this short cut too, and it gives bools another dtype.
        squares = type(exponent) is int and exponent == 2 and is_array(self)
        return np.square(self) if squares else np.power(self, exponent)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.sizes)}>"

    def __format__(self, specification: str) -> str:
        return repr(self)


class ScalarTracer(Tracer):
    """A NumPy scalar, which never changes: `+=` makes a new one, and so does every view."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return cast(type, self.dtype.type)

    def seen_through(self, part: IndexMap | Region, writeable: bool = True) -> Tracer:
        return Tracer.fresh(self.node).seen_through(part, writeable)

    def assign(self, value: Node, reducer: str | None = None) -> None:
        raise TypeError(f"a numpy.{self.dtype} scalar can't be written to")

    def __hash__(self) -> int:
        return hash(self.known("a dictionary key", "Index an array instead")[()])

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(np.rint(self)) if ndigits is None else self.round(ndigits)


class ScalarOrArray(ScalarTracer):
    """A scalar on some paths and a 0-d array on others. So `+=` may or may not change its other names."""

    def seen_through(self, part: IndexMap | Region, writeable: bool = True) -> Tracer:
        return self.may_share_with(super().seen_through(part, writeable))

    def may_share_with(self, array: Tracer) -> Tracer:
        for storage in (self.storage, *self.storage.aliases):
            array.storage.may_be(storage)
        return array

    def updated(self, other: Any, name: str) -> ScalarOrArray:
        result = getattr(self, name)(other)
        if (result.dtype, result.sizes) != (self.dtype, ()):
            raise compile_error(
                "this is a scalar on one path and a 0-d array on another, and only the scalar would take "
                "the result's dtype and shape. Write x = x + y in place of x += y"
            )
        self.storage.writable()
        self.storage.outdate()
        return ScalarOrArray(Storage(result.node, ()))


def is_array(value: object) -> TypeGuard[Tracer]:
    """Whether it stands for an ndarray, and not for a NumPy scalar."""
    return issubclass(type(value), Tracer) and not issubclass(type(value), ScalarTracer)


def may_be_array(value: object) -> TypeGuard[Tracer]:
    return is_array(value) or type(value) is ScalarOrArray


# Python then falls back from `a += b` to `a = a + b`.
for _name in vars(NDArrayOperatorsMixin):
    if _name.startswith("__i") and hasattr(np.ndarray, f"__r{_name[3:]}"):
        setattr(ScalarTracer, _name, lambda self, other: NotImplemented)
        setattr(ScalarOrArray, _name, functools.partialmethod(ScalarOrArray.updated, name=f"__{_name[3:]}"))
