import functools
import json
import zipfile
from collections import Counter

import numpy as np
import pytest

import tilewright as tw
from tests.saving import editing, fuzz
from tests.saving.test_format import FOLDER

GOOD = editing.members_of(FOLDER / "other_library.tw")


def forged(path, change):
    document = json.loads(GOOD["program.json"])
    change(document)
    editing.sealed(path, GOOD | {"program.json": json.dumps(document).encode()})


def step(document, kind):
    return next(each for each in document["program"]["call"]["before"] if each["kind"] == kind)


def nested(document):
    size = {"kind": "variable", "name": "n", "rank": 0, "low": 0, "extent": 1 << 40, "multiple": 1}
    document["formulas"] = [size | {"hint": None, "from_data": False}]
    document["formulas"] += [{"kind": "quotient", "left": 1 << 50, "right": f"#{k}"} for k in range(5000)]
    document["program"]["sizes"] = ["#5000"]


def choosing_by_a_float(document):
    node = next(each for each in document["nodes"] if each.get("operator") == "multiply")
    node.update(operator="where", inputs=node["inputs"][:1] * 3)


def with_an_unknown_stride(document):
    size = {"kind": "variable", "name": "n", "rank": 0, "low": 1, "extent": 9, "multiple": 1}
    document["buffers"][document["program"]["results"][0]]["strides"] = [f"#{len(document['formulas'])}"]
    document["formulas"].append(size | {"hint": None, "from_data": False})


def with_program(text):
    return lambda path: editing.sealed(path, GOOD | {"program.json": text})


def bomb(path):
    with zipfile.ZipFile(editing.zipped(path, GOOD), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("arrays/0", bytes(4 << 20))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(b""), "isn't a Tilewright program, or is damaged or cut"),
        (lambda path: path.write_bytes((FOLDER / "primitives.tw").read_bytes()[:-30]), "damaged or cut"),
        (lambda path: editing.zipped(path, {"x.npy": b""}), "a zip file of something else"),
        (lambda path: editing.zipped(path, {"manifest.json": b"[]"}), "its manifest is of something else"),
        (lambda path: editing.sealed(path, GOOD, version=2), "in format 2, .* Upgrade Tilewright"),
        (lambda path: editing.zipped(path, GOOD | {"program.json": b"{}"}), "has changed since it was saved"),
        (lambda path: editing.zipped(path, {"manifest.json": GOOD["manifest.json"]}), "lacks 'program.json'"),
        (bomb, "would unpack to 4,19"),
        (with_program(b"[" * 20_000), "RecursionError"),
        *(
            (functools.partial(forged, change=change), message)
            for change, message in [
                (lambda d: d["nodes"][0].update(kind="fft"), "later release: .* no node of the kind 'fft'"),
                (lambda d: d["nodes"][0].update(more=1), "a node must have the fields buffer, body"),
                (lambda d: d["graph"].update(effects=[99]), "node 99 is used before it is defined"),
                (lambda d: d["buffers"][0].update(shape=[1] * 65), "too many dimensions"),
                (lambda d: d["buffers"][0].update(name="x; import os"), "isn't a name"),
                (lambda d: step(d, "layout").update(shape=[4]), "x doesn't suit the graph's x"),
                (lambda d: step(d, "is_a").update(type="list"), "x is of no known type"),
                (lambda d: d["program"]["call"]["outputs"][0].update(shape=[2]), "an output doesn't suit"),
                (choosing_by_a_float, "where can't take"),
                (with_an_unknown_stride, "nothing binds"),
                (nested, "nests more than 100 deep"),
            ]
        ),
    ],
)
def test_a_bad_file_is_refused(make, message, tmp_path):
    make(tmp_path / "bad.tw")
    with pytest.raises(tw.LoadError, match=f"bad.tw .*{message}"):
        tw.load(tmp_path / "bad.tw")


def test_a_bad_setting_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "many")
    with pytest.raises(ValueError, match=r"^TILEWRIGHT_NUM_THREADS is 'many'"):
        tw.load(FOLDER / "other_library.tw")


def test_code_serves_only_the_program_that_it_was_built_for(tmp_path):
    x, path = np.ones(3), tmp_path / "program.tw"
    tw.jit(lambda x: x + 2).compile(x).save(path)
    members = editing.members_of(path)
    editing.sealed(path, members | {"program.json": members["program.json"].replace(b'"add"', b'"subtract"')})
    assert tw.load(path)(x).tolist() == [-1] * 3


@pytest.mark.parametrize(("kind", "count"), [("damaged", 100), ("edited", 20), ("forged", 40)])
def test_random_changes_are_refused_or_harmless(kind, count, tmp_path):
    outcomes = Counter(fuzz.check(kind, seed, tmp_path) for seed in range(count))
    assert outcomes["refused"] > count / 2
