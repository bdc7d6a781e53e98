"""How many threads to use."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MOST_THREADS = 1024


def thread_count() -> int:
    """`TILEWRIGHT_NUM_THREADS`, or else this process's share of the CPUs that it may use."""
    if setting := os.environ.get("TILEWRIGHT_NUM_THREADS"):
        if not (setting.strip().isdecimal() and 1 <= int(setting) <= MOST_THREADS):
            raise ValueError(
                f"TILEWRIGHT_NUM_THREADS is {setting!r}, but must be a whole number from 1 to {MOST_THREADS}"
            )
        return int(setting)
    # Ranks share what their launcher has, so one that is pinned to its own part keeps all of that.
    if (ranks := os.environ.get("LOCAL_WORLD_SIZE", "")).isdecimal() and int(ranks) > 1:
        return min(_cpus_of(0), max(1, _cpus_of(os.getppid()) // int(ranks)))
    return _cpus_of(0)


def _cpus_of(process: int) -> int:
    cpus = len(os.sched_getaffinity(process)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cpus, cpu_quota(), MOST_THREADS))


@functools.cache
def cpu_quota(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The CPUs' worth of time that this process's control groups allow it."""
    paths = [PurePosixPath(line.split(":", 2)[-1]) for line in _contents(membership).splitlines()]
    enclosing = {str(group).lstrip("/") for path in paths for group in (path, *path.parents)}
    return min((quota for group in enclosing for quota in _quotas(groups, group)), default=math.inf)


def _quotas(groups: Path, group: str) -> Iterator[float]:
    version_2 = _contents(groups / group / "cpu.max").split()
    version_1 = [_contents(groups / "cpu" / group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
    for limit in (version_2, version_1):
        # No limit is spelt "max" or "-1".
        if limit and all(map(str.isdecimal, limit)):
            yield int(limit[0]) / int(limit[1])


def _contents(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
