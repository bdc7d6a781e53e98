"""Everything that one run measured, and its JSON form."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from datetime import datetime
from importlib import metadata
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks.compile_time import CompileTime, CompileTimes
from benchmarks.contenders import PEERS
from benchmarks.isolation import Failure
from benchmarks.models.race import ModelResult, ModelResults
from benchmarks.npu import NpuResults, Simulated
from benchmarks.overhead import Overhead
from benchmarks.race import Row
from benchmarks.roofline import Bandwidth, Limits
from benchmarks.work import Work

LIBRARIES = ("tilewright", "numpy", "torch", "jax", "onnxruntime", "numba")


def describe_machine() -> str:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cpus} CPUs ({get_host_cpu_name()}), {platform.system()} {platform.machine()}"


def library_versions() -> dict[str, str]:
    return {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}


@dataclass
class Results:
    date: str = field(default_factory=lambda: datetime.now().isoformat(" ", "minutes"))
    machine: str = field(default_factory=describe_machine)
    versions: dict[str, str] = field(default_factory=library_versions)
    keep_freed_memory: bool = False
    peers_from: str | None = None
    limits: Limits | Failure | None = None
    race: list[Row] = field(default_factory=list)
    matmul: list[Row] = field(default_factory=list)
    overhead: Overhead | Failure | None = None
    compile_times: CompileTimes = field(default_factory=dict)
    extra_bytes: int | Failure | None = None
    models: ModelResults = field(default_factory=dict)
    npu: NpuResults = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text(), object_hook=as_record))

    def borrow_peers(self, saved: "Results") -> None:
        """Fills in the peers' times that this run did not measure."""
        self.peers_from = saved.peers_from or f"{saved.date} on {saved.machine}"
        ours, theirs = self.times_by_case(), saved.times_by_case()
        for case in ours.keys() & theirs.keys():
            for contender in theirs[case].keys() & PEERS:
                ours[case].setdefault(contender, theirs[case][contender])

    def times_by_case(self) -> dict[tuple[str, str], dict]:
        running = {("run", row.label): row.times for row in self.race + self.matmul}
        return running | {("compile", label): times for label, times in self.compile_times.items()}


RECORDS_BY_FIELDS = {
    frozenset(record.__dataclass_fields__): record
    for record in (
        Limits,
        Bandwidth,
        Row,
        Work,
        Overhead,
        CompileTime,
        ModelResult,
        Simulated,
        Failure,
    )
}


def as_record(fields: dict):
    record = RECORDS_BY_FIELDS.get(frozenset(fields))
    return record(**fields) if record else fields
