"""What the report's tables are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from benchmarks.isolation import Failure

MISSING = "-"
FAILED = "failed"


@dataclass
class Section:
    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: list[str] = field(default_factory=list)


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value]
    return geometric_mean(known) if known else None


def failure_notes(outcomes: Mapping[str, object]) -> list[str]:
    return [f"Failed: {what}: {each.reason}" for what, each in outcomes.items() if isinstance(each, Failure)]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    seconds = float(f"{seconds:.3g}")
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next(((scale, unit) for scale, unit in units if seconds >= scale), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}"


def ratio(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}x"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"
