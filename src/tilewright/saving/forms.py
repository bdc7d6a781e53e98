"""Ties the schema's records to the compiler's objects. Where those change, this file makes up for it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from tilewright.errors import Location, NodeLocation, Tile, UserScope, check_tile_and_buffers
from tilewright.ir import control, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective
from tilewright.ir.dtypes import U8, Array
from tilewright.ir.symbolic import Int, Var
from tilewright.saving import records, schema, values
from tilewright.saving.errors import SaveError, require
from tilewright.saving.records import Record
from tilewright.transport.messages import DEFAULT_GROUP, Exchange

Made = TypeVar("Made")

MOST_DIMENSIONS = 64
# Of bodies, and of the operations in a formula.
MOST_NESTING = 100
# Of a formula that is written out in full.
MOST_OPERATIONS = 100_000

# The schema lists each primitive's fields in the order that its constructor takes them.
NODES: dict[str, type[tensor.Node]] = {
    "input": tensor.Input,
    "full": tensor.Full,
    "iota": tensor.Iota,
    "elementwise": tensor.Map,
    "view": tensor.View,
    "gather": tensor.Gather,
    "update": tensor.Update,
    "checked": tensor.Checked,
    "reduce": tensor.Reduce,
    "scan": tensor.Scan,
    "sort": tensor.Sort,
    "contract": tensor.Contract,
    "read": control.Scalar,
    "require": control.Require,
    "carried": control.Carried,
    "loop": control.Loop,
    "branch": control.Branch,
    "result": control.Result,
    "collective": Collective,
}
_KINDS = {cls: kind for kind, cls in NODES.items()}


class Writer(records.Writer):
    """`members` gathers the arrays' bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.members: dict[str, Array] = {}

    def identity(self, type_: str, value: Any) -> object:
        if type_ == "array":
            return value.ctypes.data, value.shape, value.strides, value.dtype
        return value if type_ == "place" else id(value)

    def described(self, type_: str, value: Any) -> Any:
        return convert(value) if (convert := getattr(self, f"_{type_}", None)) else value

    def rank_variables(self) -> None:
        """Variables keep their order, which is that of the terms in every formula."""
        variables = [entry for entry in self.tables["formulas"] if entry["kind"] == "variable"]
        for rank, entry in enumerate(sorted(variables, key=lambda entry: entry["rank"])):
            entry["rank"] = rank

    def _array(self, array: Array) -> Record:
        member = f"arrays/{len(self.members)}"
        self.members[member] = np.ascontiguousarray(array).reshape(-1).view(U8)
        return Record(member=member, dtype=array.dtype, shape=array.shape)

    def _formula(self, value: sym.Sym) -> Record:
        if isinstance(value, Var):
            bounds = {"low": value.low, "extent": value.extent, "multiple": value.multiple}
            costs = {"hint": value.hint, "from_data": value.from_data}
            return Record(kind="variable", name=value.name, rank=value.order[1], **bounds, **costs)
        if isinstance(value, sym.Pair):
            kind = {sym.Quotient: "quotient", sym.Minimum: "minimum"}[type(value)]
            return Record(kind=kind, left=value.left, right=value.right)
        return Record(
            kind="sum", terms=[Record(coefficient=c, factors=m) for m, c in sym.terms(value).items()]
        )

    def _node(self, node: tensor.Node) -> Record:
        if (kind := _KINDS.get(type(node))) is None:
            raise SaveError(f"it has a {type(node).__name__}, which the format lacks")
        fields = dict(zip(schema.PRIMITIVES[kind], node.attributes().values(), strict=True))
        return Record(kind=kind, body=node.scope, place=node.location, **fields)

    def _exchange(self, exchange: Exchange) -> Record:
        if exchange.group != DEFAULT_GROUP:
            raise SaveError(f"its {exchange.kind} names a process group. Only the default group can be saved")
        traits = {"ranks": exchange.ranks, "reducer": exchange.reducer, "eager": exchange.manner == "eager"}
        return Record(operation=exchange.kind, **traits)

    def _place(self, place: Location) -> Record:
        return Record(
            file=place.file, line=place.line, is_node=isinstance(place, NodeLocation), scope=place.scope
        )

    def _tile(self, tile: Any) -> Record:
        return Record(sizes=tile if isinstance(tile, tuple) else (tile,), is_one=not isinstance(tile, tuple))

    _value = staticmethod(values.described)


class Reader(records.Reader):
    """Its formulas are simplified afresh, so they have whatever normal form this release has."""

    def __init__(self, tables: Mapping[str, Any], members: Mapping[str, Array]) -> None:
        super().__init__(tables)
        self._members, self._weights = members, dict[object, tuple[int, int]]()
        self._serial_numbers = [sym.next_serial_number() for _ in tables.get("formulas", ())]

    def made(self, type_: str, record: Record) -> Any:
        require(len(getattr(record, "shape", ())) <= MOST_DIMENSIONS, "an array has too many dimensions")
        return convert(record) if (convert := getattr(self, f"_{type_}", None)) else record

    def _array(self, record: Record) -> Array:
        size = math.prod(record.shape) * record.dtype.itemsize
        require(record.member in self._members, f"it lacks {record.member!r:.40}")
        require(self._members[record.member].size == size, f"{record.member!r} must have {size} bytes")
        array: Array = self._members[record.member].view(record.dtype).reshape(record.shape)
        array.flags.writeable = False
        return array

    def _buffer(self, r: Record) -> Buffer:
        require((r.space == "constant") == (r.data is not None), "constants, and only they, have data")
        require(r.space != "constant" or r.strides is None, "a constant has no strides of its own")
        return Buffer(r.name, r.space, r.dtype, r.shape, r.strides, r.data, by_value=r.by_value)

    def _formula(self, r: Record) -> Int:
        if r.kind == "variable":
            require(r.rank < len(self._serial_numbers) and r.multiple, f"the variable {r.name} is impossible")
            variable = Var(r.name, r.extent, r.low, r.multiple, r.hint, r.from_data)
            variable.order = 0, self._serial_numbers[r.rank]
            variable.bounds  # noqa: B018 (Later, a long chain of extents would be too deep to follow.)
            return variable
        if r.kind == "sum":
            factors = [factor for term in r.terms for factor in term.factors]
            products = sum(math.prod(len(sym.terms(x)) for x in term.factors) for term in r.terms)
            longest = max((len(term.factors) for term in r.terms), default=0)
            require(products <= MOST_OPERATIONS and longest <= MOST_DIMENSIONS, "a formula is too large")
            monomials, scales = [t.factors for t in r.terms], [t.coefficient for t in r.terms]
            return self._within_limits(factors, lambda: sym.dot(map(sym.product, monomials), scales))
        if r.kind == "minimum":
            return self._within_limits([r.left, r.right], lambda: sym.minimum(r.left, r.right))
        require(sym.bounds(r.right)[1] > 0, "a divisor is never positive")
        return self._within_limits([r.left, r.right], lambda: sym.floor_divide(r.left, r.right))

    def _within_limits(self, parts: list[Any], make: Callable[[], Made]) -> Made:
        weights = [self._weights.get(part, (0, 0)) for part in parts]
        nesting, operations = 1 + max((n for n, _ in weights), default=0), sum(1 + n for _, n in weights)
        require(nesting <= MOST_NESTING, f"it nests more than {MOST_NESTING} deep")
        require(operations <= MOST_OPERATIONS, "a formula is too large")
        if not isinstance(made := make(), int | Var):
            self._weights[made] = nesting, operations
        return made

    def _body(self, record: Record) -> Any:
        return self._within_limits([record.parent], lambda: tensor.Scope(record.parent))

    def _map(self, record: Record) -> tensor.IndexMap:
        require(len(record.axes) <= MOST_DIMENSIONS, "an array has too many dimensions")
        variables = [axis for axis in record.axes if axis != 0] + list(record.lookups)
        are_indices = all(isinstance(v, Var) and v.extent is not None and v.low == 0 for v in variables)
        require(are_indices and len(set(variables)) == len(variables), "a map's axes aren't distinct indices")
        return tensor.IndexMap(record.axes, record.index, record.lookups)

    def _node(self, record: Record) -> tensor.Node:
        require(isinstance(getattr(record, "variable", Var("")), Var), "a variable is missing")
        with tensor.located(record.place), tensor.inside(record.body):
            return NODES[record.kind](*(getattr(record, name) for name in schema.PRIMITIVES[record.kind]))

    def _exchange(self, record: Record) -> Exchange:
        require(record.ranks, "a collective has no ranks")
        exchange = Exchange(record.operation, DEFAULT_GROUP, record.ranks, record.reducer)
        return dataclasses.replace(exchange, manner="eager") if record.eager else exchange

    def _place(self, record: Record) -> Location:
        return (NodeLocation if record.is_node else Location)(record.file, record.line, record.scope)

    def _scope(self, record: Record) -> UserScope:
        check_tile_and_buffers(record.tile, record.buffers)
        return UserScope(record.name, record.tile, record.buffers)

    def _tile(self, record: Record) -> Tile:
        return record.sizes[0] if record.is_one and record.sizes else record.sizes  # type: ignore[no-any-return]

    _value = staticmethod(values.made)
