"""The time that a simulated link takes over a message."""

import math
from dataclasses import dataclass

from tilewright.transport.messages import Message


@dataclass(frozen=True)
class Link:
    """Each rank has one, which carries `bandwidth` bytes a second in each direction at once.

    `latency` is the seconds that each step of a collective costs besides. The defaults are assumptions.
    """

    bandwidth: float = 200e9
    latency: float = 2e-6

    def __post_init__(self) -> None:
        if not self.bandwidth > 0:
            raise ValueError(f"the bandwidth must be above 0 bytes a second, not {self.bandwidth!r}")
        if not 0 <= self.latency < math.inf:
            raise ValueError(f"the latency must be at least 0 seconds, not {self.latency!r}")

    def seconds(self, message: Message, rank: int) -> float:
        """An all-to-all sends straight to each rank. The others go round a ring, an all-reduce twice."""
        hops = message.exchange.ranks - 1
        steps = {"all_to_all": min(hops, 1), "all_reduce": 2 * hops}.get(message.exchange.kind, hops)
        return steps * self.latency + bytes_carried(message, rank) / self.bandwidth


def bytes_carried(message: Message, rank: int) -> int:
    """Those of the busier direction of a rank's link."""
    if message.sent:
        return max(sum(runs) - runs[rank] for runs in (message.sent, message.received)) * message.row_bytes
    ranks = message.exchange.ranks
    others = (ranks - 1) * message.rows * message.row_bytes
    return 2 * others // ranks if message.exchange.kind == "all_reduce" else others
