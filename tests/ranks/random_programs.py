"""Random programs with collectives. `python -m tests.ranks.random_programs 0 200` tries those seeds."""

import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilewright as tw
from tests.programs.comparing import assert_close, outputs
from tests.ranks.programs import cutting_small_blocks

ROWS, COLUMNS = 132, 4
STATEMENTS = [
    "{a} = tw.all_reduce({b}, 'mean')",
    "{a} = tw.all_reduce({b} @ w + {c}) / 4",
    "{a} = tw.all_to_all(np.tanh({b} @ w))",
    "{a} = tw.all_gather(tw.reduce_scatter({b} @ w)) / 4",
    "{a} = tw.all_gather({b}[:, :2] * 0.5, 1)",
    "{a} += tw.all_reduce({b}[0], 'min') / 8",
    "tw.all_reduce({a})",
    "{a} = {b} + tw.all_to_all(kept := {c}[keep], [len(kept) // 3, len(kept) - len(kept) // 3]).sum(0) / 99",
    "{a} = {b} * 0.5 - {c} / 3",
    "{a} = np.sort({b}, 0)",
    "{a} = {b}[places]",
    "{a}[1:] = {b}[:-1] * 0.5",
    "{a}[places[:3]] = 0.25",
]
HEADINGS = ["for _ in range(trips):", "if tw.all_reduce(keep.sum()) % 2:", "if tw.all_reduce(keep[1]):"]


def _lines(rng, count, depth):
    for _ in range(count):
        if depth < 3 and rng.random() < 0.15:
            yield "    " * depth + rng.choice(HEADINGS)
            yield from _lines(rng, rng.randint(1, 3), depth + 1)
        else:
            yield "    " * depth + rng.choice(STATEMENTS).format(
                **{name: rng.choice("xyz") for name in "abc"}
            )


def _arguments(seed, rank):
    rng = np.random.default_rng([seed, rank])
    arrays = rng.standard_normal((3, ROWS, COLUMNS), np.float32)
    w = rng.standard_normal((COLUMNS, COLUMNS), np.float32) / 2
    return *map(np.copy, arrays), w, rng.permutation(ROWS), rng.random(ROWS) < 0.3, np.int64(seed % 3)


def check(seed, folder, target="cpu"):
    """One rank is compiled and one isn't, so any change in the order of collectives shows."""
    rng, script = random.Random(seed), folder / f"random_{seed}.py"
    heading = ["def program(x, y, z, w, places, keep, trips):", "    y, z = y.copy(), z.copy()"]
    lines = ["import numpy as np, tilewright as tw", *heading, *_lines(rng, 5, 1), "    return x + y, z * 2"]
    # An argument that may have been rebound can't be written, so x is written and never rebound.
    script.write_text("\n".join(lines).replace(" x = ", " x[:] = "))
    program = runpy.run_path(str(script))["program"]

    def outcomes(*functions):
        calls = [(function, _arguments(seed, rank)) for rank, function in enumerate(functions)]
        return tw.Cluster().run(lambda function, own: outputs(function(*own), own), calls)

    with cutting_small_blocks():
        fast = tw.jit(program, target, dynamic=rng.random() < 0.2)
        for pair in zip(outcomes(fast, program), outcomes(program, program), strict=True):
            assert_close(*pair)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scripts:
        for number in range(*map(int, sys.argv[1:3])):
            print(number, flush=True)
            check(number, Path(scripts), *sys.argv[3:])
