"""A chip's rates and overheads, and files of measured ones. The opcode table has the vector unit's."""

import functools
import hashlib
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

FORMAT = 1


def key_of(description: str) -> str:
    """The key of an instruction's cost. Its description has shapes and strides, but no offset or address."""
    return hashlib.sha256(description.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Costs:
    """Rates are one core's. `measured` has cycles by key, for single instructions, and overrules the rest."""

    # The vendor's figures for the 910B, for data that L2 holds.
    load_bytes_per_cycle: float = 59
    store_bytes_per_cycle: float = 86
    drain_bytes_per_cycle: float = 41
    left_bytes_per_cycle: float = 256
    right_bytes_per_cycle: float = 128
    schedule_cycles: float = 200
    completion_cycles: float = 240
    resolution_cycles: float = 390
    # Fitted to four matrix products on hardware. The vendor's tables give 78 and 110 for the rate.
    # The launch is the time from a call's start to its first task.
    l1_load_bytes_per_cycle: float = 86
    launch_cycles: float = 9000
    # Estimates. A copy keeps its pipe for `copy_cycles` more than its runs take, each at least
    # `run_cycles`. Its data arrives one latency after that, while the pipe is already on the next copy.
    copy_cycles: float = 8
    run_cycles: float = 1
    l2_latency_cycles: float = 200
    dram_latency_cycles: float = 450
    between_cores_bytes_per_cycle: float = 128
    signal_cycles: float = 200
    scalar_cycles: float = 1
    scalar_memory_cycles: float = 20
    measured: tuple[tuple[str, float], ...] = ()

    @functools.cached_property
    def by_key(self) -> dict[str, float]:
        return dict(self.measured)

    @property
    def rates(self) -> dict[str, float]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "measured"}

    def save(self, path: str | os.PathLike[str], chip: str, instructions: Mapping[str, float]) -> None:
        """`instructions` gives cycles by description."""
        listed = {key_of(text): {"instruction": text, "cycles": n} for text, n in instructions.items()}
        contents = {"format": FORMAT, "chip": chip, "rates": self.rates, "instructions": listed}
        Path(path).write_text(json.dumps(contents, indent=2) + "\n")

    def updated_from(self, path: str | os.PathLike[str], chip: str) -> "Costs":
        """Whatever the file leaves out stays as it is."""
        try:
            return self._updated(json.loads(Path(path).read_bytes()), chip)
        except ValueError as error:
            raise ValueError(f"{path} is not a file of costs for {chip}: {error}") from None

    def _updated(self, contents: Any, chip: str) -> "Costs":
        parts = _object(contents, "the file", {"format", "chip", "rates", "instructions"})
        for name, expected in (("format", FORMAT), ("chip", chip)):
            if parts.get(name) != expected:
                raise ValueError(f"its {name} is {parts.get(name)!r}, and should be {expected!r}")
        rates = _object(parts.get("rates", {}), '"rates"', set(self.rates))
        changes: dict[str, Any] = {name: _amount(value, name) for name, value in rates.items()}
        measured = dict(self.measured)
        for key, entry in _object(parts.get("instructions", {}), '"instructions"').items():
            entry = _object(entry, f"instruction {key}", {"instruction", "cycles"})
            if key != key_of(str(entry.get("instruction"))):
                raise ValueError(f"{key} is not the key of the instruction {entry.get('instruction')!r}")
            measured[key] = _amount(entry.get("cycles"), f"the cycles of instruction {key}")
        return replace(self, **changes, measured=tuple(sorted(measured.items())))


def _object(value: Any, what: str, names: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    if names is not None and (unknown := sorted(value.keys() - names)):
        raise ValueError(f"{what} has no entry {unknown[0]!r}: choose from {', '.join(sorted(names))}")
    return value


def _amount(value: Any, what: str) -> float:
    is_rate = what.endswith("per_cycle")
    if type(value) not in (int, float) or not 0 <= value < math.inf or (is_rate and value == 0):
        raise ValueError(f"{what} must be a number {'above' if is_rate else 'of at least'} 0, not {value!r}")
    return float(value)
