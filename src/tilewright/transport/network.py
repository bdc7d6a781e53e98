"""What carries messages, and which one does so now."""

import contextvars
import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tilewright.transport.messages import Message


class Work(Protocol):
    """A message on its way."""

    def wait(self) -> object: ...


class Network(Protocol):
    """Its arrays are flat, and can be reshaped, sliced and assigned to as NumPy's are."""

    def identify(self, group: Any) -> tuple[str, int]:
        """The name and the size of a group as the user gives it, or of one with this name."""

    def rank(self, group: str) -> int: ...

    def view(self, address: int, size: int, dtype: np.dtype[Any], device: str) -> Any: ...

    def empty(self, size: int, like: Any) -> Any: ...

    def agree(self, message: Message, device: str) -> None:
        """Raises a Mismatch unless all ranks have this message. It may wait for them to get here."""

    def issue(self, message: Message, source: Any, target: Any, works: list[Work]) -> None:
        """Starts one message, and adds it to `works`."""

    def on_arrival(self, work: Any, note: Callable[[], None]) -> None:
        """Has `note` called as soon as the message is known to have arrived."""


# Set in the threads of simulated ranks.
simulation: contextvars.ContextVar[Network | None] = contextvars.ContextVar("simulation", default=None)


def current() -> Network:
    if network := simulation.get():
        return network
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_initialized():
        raise RuntimeError(
            "a collective needs a process group. Start the script with torchrun, and call "
            "torch.distributed.init_process_group() first"
        )
    from tilewright.transport.process_groups import PROCESS_GROUPS

    return PROCESS_GROUPS


def identify(group: Any) -> tuple[str, int]:
    return current().identify(group)
