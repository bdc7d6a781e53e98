"""The script of each seed."""

import random

from tests.fuzz import fences, steering, writing
from tests.fuzz.targets import target

# These programs are the slowest to compile.
SHARE_OF_STEERING = 0.02


def _indented(lines):
    return "".join(f"    {line}\n" for line in lines)


def script_for(name, seed, steers=None):
    """`steers` chooses between integer control flow and an array program. By default the seed does."""
    draws, pick = random.Random(seed), random.Random(f"options {seed}").choice
    options = {"machine": pick(range(len(target(name).machines)))}
    options |= {"tile": pick([None, None, None, 3, 8, 16]), "dynamic": pick([None, None, None, True])}
    if name == "cpu":
        options["memory"] = pick(fences.LAYOUTS)
    if name == "npu":
        options["buffers"] = pick([None, None, 0, 1, 2])
    if pick(range(100)) < 100 * SHARE_OF_STEERING if steers is None else steers:
        parts = steering.Writer(draws).parts()
    else:
        variants = 3 if options["dynamic"] else pick([1] * 19 + [2])
        parts = writing.Writer(draws, target(name), variants).parts()
    names = ", ".join(line.partition(" = ")[0] for line in parts.arguments)
    return (
        "".join(f"{line}\n" for line in parts.constants)
        + f"def arguments(draw):\n{_indented(parts.arguments)}    return [{names}]\n"
        + f"def program({names}):\n{_indented(parts.body)}"
        + f"CALLS = {parts.calls}\nTARGET = {name!r}\nOPTIONS = {options}\n"
    )
