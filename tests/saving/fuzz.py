"""Damages saved files at random. For more than the tests try:

    python -m tests.saving.fuzz 0 20000

A damaged or edited file must be refused, unless the change touched nothing that is read. A forged one, whose
manifest agrees with its edit, may also load and check a call. It is never run, as it could hold any code.
"""

import copy
import faulthandler
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import tilewright as tw
from tests.saving import editing
from tests.saving.corpus import CASES
from tilewright.saving import archive

FILES = sorted(Path(__file__).with_name("format_1").glob("*.tw"))
ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    63,
    1 << 31,
    1 << 61,
    -(1 << 63),
    1 << 200,
    0.5,
    "",
    "nan",
    "#0",
    "#9999",
    [],
    {},
]


def _damaged(draw, file, path):
    data = bytearray(file.read_bytes())
    for _ in range(draw.choice([1, 1, 2, 8])):
        # The directory at the end has most of the fields that steer a reader.
        start = draw.randrange(draw.choice([0, max(len(data) - 200, 0)]), len(data) + 1)
        length = draw.choice([1, 1, 2, 4, 100, len(data)])
        data[start : start + length] = draw.choice(
            [b"", draw.randbytes(length), b"\xff" * length, bytes(length)]
        )
    path.write_bytes(data)


def _edited(draw, text):
    document = json.loads(text)
    for _ in range(draw.choice([1, 1, 1, 3])):
        parts = list(editing.parts_of(document))
        container, key = draw.choice(parts)
        value, how = container[key], draw.randrange(8)
        alike = [x[k] for x, k in parts if k == key]
        if how == 0:
            del container[key]
        elif how == 1 and isinstance(container, list):
            container.insert(key, copy.deepcopy(value))
        elif how < 4 and type(value) is int:
            container[key] = value + draw.choice([-1, 1, value, -2 * value])
        else:
            others = [other for other in alike if other != value]
            container[key] = copy.deepcopy(draw.choice(others if others and how < 7 else ODD))
    return json.dumps(document).encode()


def check(kind, seed, folder):
    """Says what became of the file."""
    draw, path = random.Random(f"{kind} {seed}"), folder / "mutant.tw"
    file = draw.choice(FILES)
    members = editing.members_of(file)
    if kind == "damaged":
        _damaged(draw, file, path)
    else:
        name = "program.json" if kind == "forged" else draw.choice(["program.json", "manifest.json"])
        changed = members | {name: _edited(draw, members[name])}
        (editing.sealed if kind == "forged" else editing.zipped)(path, changed)
    try:
        program = tw.load(path)
    except (tw.LoadError, tw.CompileError) as error:
        assert kind == "forged" or isinstance(error, tw.LoadError)
        return "refused"
    if kind != "forged":
        with path.open("rb") as opened:
            assert all(bytes(found) == members[name] for name, found in archive.read(opened).items())
    *args, kwargs = CASES[file.stem].calls[0]()
    return "fits" if program.fits(*args, **kwargs) else program.misfit(*args, **kwargs) and "misfit"


if __name__ == "__main__":
    faulthandler.enable()
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(*map(int, sys.argv[1:])):
            for kind in ("damaged", "edited", "forged"):
                print(f"\r{kind} {seed} ", end="", file=sys.stderr)
                faulthandler.dump_traceback_later(120, exit=True)
                outcomes[kind, check(kind, seed, Path(folder))] += 1
    print(*(f"\n{kind}, {outcome}: {count}" for (kind, outcome), count in sorted(outcomes.items())))
