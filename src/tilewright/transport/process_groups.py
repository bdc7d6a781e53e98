"""The network that torch.distributed provides: gloo between CPUs, and NCCL between GPUs."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from tilewright.addresses import memory_at
from tilewright.transport import agreement
from tilewright.transport.messages import DEFAULT_GROUP, Message
from tilewright.transport.network import Work

_OPERATIONS = {"add": "SUM", "multiply": "PRODUCT", "maximum": "MAX", "minimum": "MIN", "mean": "AVG"}


def _resolved(group: Any) -> Any:
    if isinstance(group, dist.ProcessGroup):
        return group
    if group is None or isinstance(group, str):
        return distributed_c10d._resolve_process_group(group) if group else dist.group.WORLD
    if group == dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError(f"rank {dist.get_rank()} isn't a member of this group")
    raise TypeError(f"a group must be a torch.distributed.ProcessGroup or None, not {group!r}")


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


def _reducing(options: Any, message: Message) -> Any:
    options.reduceOp = getattr(dist.ReduceOp, _OPERATIONS[message.exchange.reducer or ""])
    return options


class ProcessGroups:
    """On a GPU, a message starts after the current stream's work, and a wait holds up only that stream."""

    def identify(self, group: Any) -> tuple[str, int]:
        found = _resolved(group)
        return DEFAULT_GROUP if found is dist.group.WORLD else found.group_name, found.size()

    def rank(self, group: str) -> int:
        return int(_resolved(group).rank())

    def view(self, address: int, size: int, dtype: np.dtype[Any], device: str) -> Any:
        kind, nbytes = _torch_dtype(dtype), size * dtype.itemsize
        if not size:
            return torch.empty(0, dtype=kind, device=device)
        if device == "cpu":
            return torch.frombuffer(memory_at(address, nbytes), dtype=kind)
        interface = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device).view(kind)

    def empty(self, size: int, like: Any) -> Any:
        return like.new_empty(size)

    def agree(self, message: Message, device: str) -> None:
        if device == "cpu" and message.exchange.ranks > 1:  # A GPU's host mustn't wait for other ranks.
            agreement.agree(_resolved(message.exchange.group), message.description)

    def issue(self, message: Message, source: Any, target: Any, works: list[Work]) -> None:
        group = _resolved(message.exchange.group)
        arguments: tuple[Any, ...]
        match message.exchange.kind:
            case "all_reduce":
                method, arguments = group.allreduce, ([target], _reducing(dist.AllreduceOptions(), message))
            case "all_gather":
                method, arguments = group._allgather_base, (target, source)
            case "reduce_scatter":
                options = _reducing(dist.ReduceScatterOptions(), message)
                method, arguments = group._reduce_scatter_base, (target, source, options)
            case "all_to_all":
                splits = ([n * message.columns for n in side] for side in (message.received, message.sent))
                method, arguments = group.alltoall_base, (target, source, *splits, dist.AllToAllOptions())
        # No Python runs between the start and its record, so Ctrl-C can't lose a message that is under way.
        works.extend(itertools.starmap(method, [arguments]))

    def on_arrival(self, work: Any, note: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # Gloo's reduce-scatter has no future, and ends in its wait.
            work.get_future().add_done_callback(lambda _: note())


PROCESS_GROUPS = ProcessGroups()
