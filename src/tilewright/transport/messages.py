"""What ranks exchange in a collective, and how a large one is cut."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Kind: TypeAlias = Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
# Our "own" are compared between ranks, cut if they are large, and skipped if they are empty. A program may
# do the cutting itself, into pieces. An "eager" one travels just as it does in PyTorch's eager mode.
Manner: TypeAlias = Literal["own", "first piece", "later piece", "eager"]

DEFAULT_GROUP = ""
# A block of this many bytes and rows travels in pieces, whose rows suit any matrix unit.
LEAST_CUT_BYTES, LEAST_CUT_ROWS = 4 << 20, 256
PIECES, ROW_QUANTUM = 4, 16


class Mismatch(RuntimeError):
    """The ranks didn't start the same collectives in the same order."""

    @staticmethod
    def check(descriptions: Mapping[int, str]) -> None:
        """Takes what each rank has started."""
        (first, expected), *others = sorted(descriptions.items())
        for rank, theirs in others:
            if theirs != expected:
                raise Mismatch(f"rank {first} started {expected}, but rank {rank} {theirs}")


@dataclass(frozen=True)
class Exchange:
    """One of the collectives, among the `ranks` of the process group with this name.

    It moves blocks of one shape: see `blocks`.
    """

    kind: Kind
    group: str
    ranks: int
    reducer: str | None = None
    manner: Manner = "own"

    @property
    def is_compared(self) -> bool:
        return self.manner in ("own", "first piece")

    @property
    def is_in_place(self) -> bool:
        return self.kind == "all_reduce"

    @property
    def scatters(self) -> bool:
        """Whether a rank has a block for each rank, and not one for all."""
        return self.kind in ("reduce_scatter", "all_to_all")

    @property
    def gathers(self) -> bool:
        """Whether a rank gets a block from each rank, and not their reduction."""
        return self.kind in ("all_gather", "all_to_all")

    @property
    def blocks(self) -> tuple[int, int]:
        """How many a rank gives, and how many it gets."""
        return self.ranks if self.scatters else 1, self.ranks if self.gathers else 1

    def __str__(self) -> str:
        how = f"by {self.reducer} " if self.reducer else ""
        return f"{self.kind} {how}among {self.ranks} ranks" + (self.group and f" of group {self.group!r}")


def pieces(rows: Any, row_bytes: Any, least: Callable[[Any, Any], Any] = min) -> list[tuple[Any, Any]]:
    """The first row and the length of each piece of a block. All but the first are empty for a small one.

    Nothing but the block's size has a say, so ranks agree however they were compiled, or if they weren't.
    With a `least` for them, the sizes may be symbolic.
    """
    is_large = least(1, least(rows // LEAST_CUT_ROWS, rows * row_bytes // LEAST_CUT_BYTES))
    step = rows // (PIECES * ROW_QUANTUM) * ROW_QUANTUM * is_large
    first = rows - (PIECES - 1) * step
    return [(0, first), *((first + place * step, step) for place in range(PIECES - 1))]


class Message(NamedTuple):
    """An exchange of blocks that have `rows` rows of `columns` elements.

    A ragged one instead has the number of rows that are `sent` to each rank, and `received` from each.
    A piece of a larger block has the `whole` block's rows too.
    """

    exchange: Exchange
    dtype: np.dtype[Any]
    rows: int
    columns: int
    whole: int
    sent: tuple[int, ...] = ()
    received: tuple[int, ...] = ()

    @staticmethod
    def of(exchange: Exchange, dtype: np.dtype[Any], counts: Sequence[int]) -> "Message":
        """`counts` are the rows, the columns, the whole's rows, and any that are sent and received."""
        rows, columns, whole, *splits = map(int, counts)
        ranks = exchange.ranks
        return Message(exchange, dtype, rows, columns, whole, tuple(splits[:ranks]), tuple(splits[ranks:]))

    @property
    def row_bytes(self) -> int:
        return self.columns * self.dtype.itemsize

    @property
    def description(self) -> str:
        """All that ranks must agree on."""
        return f"the {self.exchange} on {self.dtype}[{':' if self.sent else self.whole}, {self.columns}]"

    @property
    def lengths(self) -> tuple[int, int]:
        """The rows that a rank gives, and those that it gets."""
        given, got = self.exchange.blocks
        return (sum(self.sent), sum(self.received)) if self.sent else (given * self.rows, got * self.rows)

    def parts(self) -> list[tuple[int, "Message"]]:
        """The messages that really travel, each with its first row. Ranks skip an empty one alike."""
        if self.exchange.manner == "eager":
            return [(0, self)]
        if self.sent:
            return [(0, self)] if self.columns else []
        cut = pieces(self.rows, self.row_bytes) if self.exchange.manner == "own" else [(0, self.rows)]
        return [(first, self._replace(rows=rows)) for first, rows in cut if rows and self.columns]
