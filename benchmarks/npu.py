"""Simulated times on the Ascend chips. Nothing runs on an NPU, so every computer gets the same figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import tilewright as tw
from benchmarks import npu_batch_to_space
from benchmarks.cases import Case
from benchmarks.cells import Section, duration, percent, ratio

CHIPS = ("ascend-910b", "ascend-950")
# The vendor's hand-tuned square products, float16 in and float32 out, on a chip with the 910B's cores.
PUBLISHED_TILE = (128, 256, 64)
HARDWARE_SECONDS = {1536: 38.8e-6, 3072: 206.7e-6, 6144: 1506e-6, 7680: 3168e-6}


@dataclass
class Simulated:
    """`busiest` is the pipe that had most to do, and `use` is its share of the time."""

    simulated_seconds: float
    busiest: str
    use: float

    @staticmethod
    def of(profile) -> "Simulated":
        return Simulated(profile.seconds, *max(profile.use.items(), key=lambda item: item[1]))


NpuResults = dict[str, dict[str, list[Simulated] | list[float]]]


def product(a, b):
    return np.matmul(a, b, dtype=np.float32)


def compiled_product(size: int, tile: tuple[int, ...] | None):
    # A profile never reads these, so they need no values.
    args = [np.empty((size, size), np.float16) for _ in range(2)]
    return tw.jit(product, target=CHIPS[0], tile=tile).compile(*args), args


def profile_product(size: int, tile: tuple[int, ...] | None):
    program, args = compiled_product(size, tile)
    return program.profile(*args)


def simulate(cases: Sequence[Case], announce: Callable[[str], None]) -> NpuResults:
    """Products with the published and with automatic tiles, each case on each chip, and BatchToSpace."""
    products, programs = {}, {}
    for size in HARDWARE_SECONDS:
        announce(f"Simulating a product of size {size}")
        products[str(size)] = [Simulated.of(profile_product(size, tile)) for tile in (PUBLISHED_TILE, None)]
    for case in cases:
        announce(f"Simulating {case.label}")
        args = case.arguments()
        compiled = (tw.jit(case.program, target=chip).compile(*args) for chip in CHIPS)
        programs[case.label] = [Simulated.of(program.profile(*args)) for program in compiled]
    announce("Simulating BatchToSpace")
    return {
        "products": products,
        "programs": programs,
        "batch_to_space": npu_batch_to_space.simulated_seconds(),
    }


def npu_sections(results: NpuResults) -> Iterator[Section]:
    yield Section(
        "Matrix products on the Ascend 910B, simulated",
        ["Size", "Vendor's hardware", "Simulated, same tiles", "Of hardware", "Simulated, automatic tiles"],
        [
            [
                size,
                duration(HARDWARE_SECONDS[int(size)]),
                duration(published.simulated_seconds),
                ratio(published.simulated_seconds / HARDWARE_SECONDS[int(size)]),
                duration(automatic.simulated_seconds),
            ]
            for size, (published, automatic) in results["products"].items()
        ],
        ["Two of the simulator's constants were fitted to these figures, so they are no independent test."],
    )
    yield Section(
        "Programs on the Ascend chips, simulated",
        ["Case", *(title for chip in CHIPS for title in (chip, "Busiest pipe"))],
        [
            [label, *(cell for each in by_chip for cell in _cells(each))]
            for label, by_chip in results["programs"].items()
        ],
        ["Nothing has run on an NPU. L2 starts empty. The 950 takes the 910B's costs, and is uncalibrated."],
    )
    yield Section(
        "BatchToSpace on the Ascend 950, simulated",
        ["Case", "Compiled", "Vendor's schedule", "Gain"],
        [
            [label, duration(ours), duration(theirs), ratio(theirs / ours)]
            for label, (ours, theirs) in results["batch_to_space"].items()
        ],
        [f"float16 {npu_batch_to_space.SHAPE}. A time from L2 is what a second run adds to the first."],
    )


def _cells(result: Simulated) -> tuple[str, str]:
    return duration(result.simulated_seconds), f"{result.busiest} {percent(result.use)}"
