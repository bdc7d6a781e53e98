"""Makes sure that real ranks agree on a message before any sends it.

Given messages that differ, gloo aborts the process or delivers nonsense. Comparing each one would double a
small message's time. But all ranks have one history, and so expect the same message next. Of two that
differ, at least one is therefore unexpected, and only those are compared.
"""

import weakref

import torch
import torch.distributed as dist

from tilewright.transport.messages import Mismatch

# The next message is expected to be the one that last followed this many.
CONTEXT = 4
MOST_CONTEXTS = 4096
_DESCRIPTION_BYTES = 256


class History:
    """The descriptions of a group's messages."""

    def __init__(self) -> None:
        self._latest: tuple[str, ...] = ()
        self._sequels: dict[tuple[str, ...], str] = {}

    def expects(self, description: str) -> bool:
        return self._sequels.get(self._latest) == description

    def add(self, description: str) -> None:
        if len(self._sequels) == MOST_CONTEXTS:
            self._sequels.clear()
        self._sequels[self._latest] = description
        self._latest = (*self._latest, description)[-CONTEXT:]


_histories = weakref.WeakKeyDictionary[dist.ProcessGroup, History]()


def agree(group: dist.ProcessGroup, description: str) -> None:
    history = _histories.get(group) or _histories.setdefault(group, History())
    if not history.expects(description):
        Mismatch.check(_descriptions(group, description))
    history.add(description)


def _descriptions(group: dist.ProcessGroup, own: str) -> dict[int, str]:
    """No message is a gather or a broadcast, so gloo never pairs these with an expected message."""
    text = bytearray(own.encode()[:_DESCRIPTION_BYTES].ljust(_DESCRIPTION_BYTES))
    mine = torch.frombuffer(text, dtype=torch.uint8)
    table = mine.new_empty(group.size(), _DESCRIPTION_BYTES)
    dist.gather(mine, None if group.rank() else list(table), group=group, group_dst=0)
    dist.broadcast(table, group=group, group_src=0)
    return {rank: row.tobytes().decode(errors="replace").rstrip() for rank, row in enumerate(table.numpy())}
