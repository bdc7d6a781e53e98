"""Collectives: one primitive at the tensor level, and a pair of host calls at the levels below.

All ranks must start the same collectives in the same order. So the primitive is an effect, which no pass
drops, repeats or moves out of its body, and no start passes another, or anything that can end the call.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import HostCall, Statement, walk
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node, Shape, require
from tilewright.transport.flights import Flights
from tilewright.transport.messages import Exchange, Message


@dataclass(eq=False, repr=False)
class Collective(Node):
    """Where a rank gives or gets a block for each rank, the first dimension counts those blocks.

    A ragged all-to-all instead cuts that dimension into the runs that are `sent` to each rank. The runs
    that are `received` have a total of `length`. For a piece of a larger block, `length` is the rows of that.
    """

    source: Node
    exchange: Exchange
    sent: Shape = ()
    received: Shape = ()
    length: Int = 0

    def infer(self) -> tuple[Shape, DType]:
        exchange, shape = self.exchange, self.source.shape
        require((exchange.reducer is None) == exchange.gathers, "a collective either gathers or reduces")
        if self.sent or self.received:
            fits = exchange.kind == "all_to_all" and len(self.sent) == len(self.received) == exchange.ranks
            require(fits and bool(shape), "a ragged all-to-all needs a run for each rank")
            return (self.length, *shape[1:]), self.source.dtype
        require(not exchange.scatters or shape[:1] == (exchange.ranks,), "it needs a block for each rank")
        return (*[exchange.ranks] * exchange.gathers, *self.block), self.source.dtype

    @property
    def block(self) -> Shape:
        return self.source.shape[self.exchange.scatters :]

    @property
    def counts(self) -> Shape:
        """What `Message.of` takes."""
        if self.sent:
            return 0, sym.product(self.block), 0, *self.sent, *self.received
        rows = sym.product(self.block[:-1])
        return rows, sym.product(self.block[-1:]), rows if self.length == 0 else self.length

    @property
    def shape_needs(self) -> Shape:
        return *self.shape, *self.counts


@dataclass(frozen=True, eq=False)
class Transfer(HostCall):
    """Either end of a collective. Between the two, nothing else touches `source` or `target`.

    Both buffers are dense and in C order. For an exchange in place they are one.
    """

    exchange: Exchange
    source: Buffer
    target: Buffer
    counts: tuple[Int, ...] = ()
    location: Location | None = None

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(self.accesses)

    @property
    def accesses(self) -> list[Element]:
        """The first element of each buffer stands for all of it."""
        return [Element(buffer, (0,) * len(buffer.shape)) for buffer in (self.source, self.target)]

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.counts

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.replace(counts=tuple(map(rewriter.integer, self.counts)))


class Start(Transfer):
    """Sets a collective going."""

    @property
    def values(self) -> tuple[Expr, ...]:
        return (self.accesses[0],)

    def message(self, counts: Sequence[int]) -> Message:
        return Message.of(self.exchange, self.source.dtype, counts)

    def begin(self, flights: Flights, counts: Sequence[int], source: int, target: int) -> None:
        """Takes the values of its counts, and its buffers' addresses. The target then names the flight."""
        flights.start(self.target, self.message(counts), source, target, self.location)


class Finish(Transfer):
    """Waits for the collective with the same target, which an earlier statement of this body started."""


def _dense(name: str, node: Node) -> Buffer:
    return Buffer(name, "workspace", node.dtype, node.shape, sym.dense_strides(node.shape))


def transfers(node: Collective, target: Buffer | None = None) -> tuple[Start, Finish]:
    """Its two ends, on memory of their own. They use `target` instead if its layout allows."""
    if target is None or target.layout != sym.dense_strides(node.shape):
        target = _dense(node.exchange.kind, node)
    source = target if node.exchange.is_in_place else _dense("sent", node.source)
    return (
        Start(node.exchange, source, target, node.counts, node.location),
        Finish(node.exchange, source, target, (), node.location),
    )


def transfers_in(body: Iterable[Statement]) -> list[Transfer]:
    return [statement for statement in walk(body) if isinstance(statement, Transfer)]
