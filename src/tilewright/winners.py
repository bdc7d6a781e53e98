"""The choices that `tw.tune` has made, which the disk cache keeps for every later compilation."""

import json
from collections.abc import Sequence

from tilewright.cpu import cache


class Winners(dict[str, Sequence[int]]):
    """Reads each kernel's choice when it is asked for. An empty one leaves the kernel to the cost model."""

    def __missing__(self, name: str) -> Sequence[int]:
        return tuple(json.loads(cache.recall(("winner", name)) or "[]"))


def keep(name: str, choice: Sequence[int]) -> None:
    cache.remember(("winner", name), json.dumps(choice).encode())
