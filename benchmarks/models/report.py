"""The tables of the models."""

from collections.abc import Iterator, Mapping

from benchmarks.cells import FAILED, MISSING, Section, duration, failure_notes, mean_of_known, ratio
from benchmarks.isolation import Failure
from benchmarks.models.contenders import MODEL_CONTENDERS
from benchmarks.models.race import ModelResult, ModelResults

Outcomes = Mapping[str, ModelResult | Failure]

FROZEN = ("torch-frozen", "onnx")
FROM_ONNX = ("onnxruntime", "onnx")


def model_sections(results: ModelResults) -> Iterator[Section]:
    names = list(next(iter(results.values())))
    yield _times(results, names)
    if cold := [name for name in names if MODEL_CONTENDERS[name].cold]:
        note = (
            "In brackets is the time in Tilewright's compiler. Through PyTorch, the rest is mostly Dynamo's."
        )
        yield _table("First call, with empty caches", results, cold, _first_call, [note])
    if from_onnx := [name for name in names if name in FROM_ONNX]:
        title = "Peak resident memory of the whole process, from ONNX"
        yield _table(title, results, from_onnx, lambda result: f"{result.peak_bytes / 1e6:.0f} MB", [])


def speed_up(outcomes: Outcomes, ours: str) -> float | None:
    times = {name: each.seconds for name, each in outcomes.items() if isinstance(each, ModelResult)}
    peers = [seconds for name, seconds in times.items() if not MODEL_CONTENDERS[name].is_ours]
    return min(peers) / times[ours] if peers and ours in times else None


def _times(results: ModelResults, names: list[str]) -> Section:
    failures = {
        f"{MODEL_CONTENDERS[name].title} on {label}": outcome
        for label, outcomes in results.items()
        for name, outcome in outcomes.items()
    }
    notes = ["A speed-up is the fastest peer's time over Tilewright's.", *failure_notes(failures)]
    section = _table("Models: time per call", results, names, lambda result: duration(result.seconds), notes)
    rows = [*section.rows, ["Geometric mean", *[""] * len(names)]]
    for name in (name for name in FROZEN if name in names):
        speed_ups = [speed_up(outcomes, name) for outcomes in results.values()]
        section.columns = [*section.columns, MODEL_CONTENDERS[name].title.replace("Tilewright", "Speed-up")]
        for row, value in zip(rows, [*speed_ups, mean_of_known(speed_ups)], strict=True):
            row.append(ratio(value))
    section.rows = rows
    return section


def _table(title: str, results: ModelResults, names: list[str], describe, notes: list[str]) -> Section:
    def cell(outcome: ModelResult | Failure | None) -> str:
        return describe(outcome) if isinstance(outcome, ModelResult) else FAILED if outcome else MISSING

    rows = [[label, *(cell(outcomes.get(name)) for name in names)] for label, outcomes in results.items()]
    return Section(title, ["Model", *(MODEL_CONTENDERS[name].title for name in names)], rows, notes)


def _first_call(result: ModelResult) -> str:
    return duration(result.first_call) + (f" ({duration(result.compiling)})" if result.compiling else "")
