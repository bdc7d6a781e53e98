"""How Tilewright's other interfaces compare with a call on NumPy arrays, and with the fastest peer."""

from collections.abc import Iterator, Sequence

from benchmarks.cases import SIZES
from benchmarks.cells import FAILED, MISSING, Section, duration, mean_of_known, ratio
from benchmarks.contenders import CONTENDERS, INTERFACES, TILEWRIGHT, titles
from benchmarks.race import Row
from benchmarks.race_report import WORST_CASES, race_failures, time_cell

NOTES = [
    "Each cell has the interface's time over that of the call with NumPy arrays, and in brackets its "
    "speed-up over the fastest peer.",
    "torch.compile and ONNX compile those libraries' plainest formulations, which may do more work than the "
    "NumPy program.",
]


def interface_sections(rows: Sequence[Row]) -> Iterator[Section]:
    if not (interfaces := [name for name in INTERFACES if any(name in row.times for row in rows)]):
        return
    notes = NOTES + race_failures(rows, interfaces)
    if "avx2" not in interfaces:
        notes.append(
            "AVX2 has a column only where the host has wider vectors. On an AVX2 host they coincide."
        )
    columns = [TILEWRIGHT, *interfaces]
    cells = [
        [row.label, time_cell(row, TILEWRIGHT), *(cell([row], name) for name in interfaces)] for row in rows
    ]
    yield Section("Interfaces", ["Case", *titles(columns)], cells, notes)
    groups = {size: [row for row in rows if row.size == size] for size in SIZES} | {"all": rows}
    means = [[size, *(cell(group, name) for name in columns)] for size, group in groups.items() if group]
    yield Section("Geometric means of the interfaces", ["Sizes", *titles(columns)], means)
    yield gap_section(rows, interfaces)


def gap_section(rows: Sequence[Row], interfaces: Sequence[str]) -> Section:
    """Small cases are left out: their gap is the interface's own overhead, which the means show."""
    pairs = [(row, name) for row in rows for name in interfaces if row.size != "small" and cost(row, name)]
    cells = [
        [row.label, CONTENDERS[name].title, duration(row.best(name)), cell([row], name)]
        for row, name in sorted(pairs, key=lambda pair: -cost(*pair))[:WORST_CASES]
    ]
    return Section("The widest gaps in medium and large cases", ["Case", "Interface", "Time", "Gap"], cells)


def cost(row: Row, interface: str) -> float | None:
    seconds, plain = row.best(interface), row.best(TILEWRIGHT)
    return seconds / plain if seconds and plain else None


def cell(rows: Sequence[Row], interface: str) -> str:
    if not any(row.best(interface) for row in rows):
        return FAILED if any(interface in row.times for row in rows) else MISSING
    speed_up = mean_of_known([row.speed_up_of(interface) for row in rows])
    return f"{ratio(mean_of_known([cost(row, interface) for row in rows]))} ({ratio(speed_up)})"
