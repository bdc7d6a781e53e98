"""The shortest time in which a machine with measured limits could do some work."""

from dataclasses import dataclass

from benchmarks.work import Work

# A working set that is read this much faster than the largest one is being served by a cache.
CACHE_SPEED_UP = 1.5


@dataclass(frozen=True)
class Bandwidth:
    """Bytes per second on all cores, going repeatedly over `footprint` bytes. A copied byte counts twice."""

    footprint: int
    read: float
    copy: float


@dataclass(frozen=True)
class Bound:
    seconds: float
    resource: str


@dataclass(frozen=True)
class Limits:
    flops: float  # In float32.
    bandwidths: list[Bandwidth]  # By rising footprint.

    @property
    def memory(self) -> Bandwidth:
        return self.bandwidths[-1]

    def bound(self, work: Work) -> Bound:
        # Rounding the footprint down errs towards a faster machine, so towards a lower share.
        smaller = [each for each in self.bandwidths if each.footprint <= work.footprint]
        bandwidth = smaller[-1] if smaller else self.bandwidths[0]
        copied = min(work.bytes_read, work.bytes_written)
        unpaired = abs(work.bytes_read - work.bytes_written)
        moving = 2 * copied / bandwidth.copy + unpaired / bandwidth.read
        computing = work.flops / self.flops * work.lane_bytes / 4
        if computing > moving:
            return Bound(computing, "FMA")
        return Bound(moving, "cache" if bandwidth.read > CACHE_SPEED_UP * self.memory.read else "memory")
