"""What the host must know of a kernel to compile and launch it."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tilewright.ir.buffers import Buffer
from tilewright.ir.symbolic import Int, Var

MOST_PROGRAMS = (1 << 31) - 1


class Descriptor(NamedTuple):
    """Lets the copy engine load boxes of a buffer. `dimensions` are those that it has, outermost first."""

    buffer: Buffer
    dimensions: tuple[int, ...]
    box: tuple[int, ...]


class Scratch(NamedTuple):
    """Global memory for a local: `size` elements for each program, of which at most `owners` use it."""

    buffer: Buffer
    size: Int
    owners: Int


# A string is one of the host's own values: "state", "report" or "first".
Argument: TypeAlias = Buffer | Var | Descriptor | Scratch | str


@dataclass(eq=False)
class Entry:
    """`signature` has Triton's type of each argument. All programs of a `cooperative` kernel run at once.

    It has up to `stages` tiles on their way, and fewer if that lets `sharers` programs share a core.
    One that `flushes` may give 0 for an exponential that would be denormal, which saves three instructions.
    """

    name: str
    text: str = ""
    arguments: list[Argument] = field(default_factory=list)
    signature: dict[str, str] = field(default_factory=dict)
    warps: int = 1
    stages: int = 1
    sharers: int = 1
    cooperative: bool = False
    flushes: bool = False
