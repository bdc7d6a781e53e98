"""Files of format 1 open in every release."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from tests.saving import editing
from tests.saving.corpus import CASES
from tilewright.ir import control, dtypes, operators, tensor
from tilewright.saving import forms, schema

FOLDER = Path(__file__).with_name("format_1")
TABLES = {name: getattr(schema, name) for name in ("WORDS", "TABLES", "RECORDS", "FAMILIES")}


def assert_same(actual, expected):
    if isinstance(expected, np.ndarray | np.floating):
        assert (type(actual), actual.dtype, actual.shape) == (type(expected), expected.dtype, expected.shape)
        tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5 * dtypes.is_float(expected.dtype)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance)
    elif isinstance(expected, dict):
        assert (type(actual), list(actual)) == (type(expected), list(expected))
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, tuple | list):
        names = [(type(x).__name__, getattr(x, "_fields", ())) for x in (actual, expected)]
        assert names[0] == names[1]
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__dict__") and not isinstance(expected, type):
        assert_same(vars(actual), vars(expected))
    else:
        assert repr(actual) == repr(expected) or actual == pytest.approx(expected) != 0


def outcome(function, call):
    *args, kwargs = call()
    try:
        return function(*args, **kwargs), args
    except IndexError:
        return "IndexError"


@pytest.mark.parametrize("name", CASES)
def test_a_file_runs_as_its_function_does(name):
    program = tw.load(FOLDER / f"{name}.tw", target="cpu" if name == "on_a_gpu" else None)
    for call in CASES[name].calls:
        if name == "collectives":
            ranks = [(call()[0] + rank,) for rank in range(2)]
            assert_same(*(tw.Cluster().run(each, ranks) for each in (program, CASES[name].function)))
        else:
            assert_same(outcome(program, call), outcome(CASES[name].function, call))


def test_the_files_have_every_kind_and_operator():
    documents = [json.loads(editing.members_of(file)["program.json"]) for file in FOLDER.glob("*.tw")]
    found = {(key, x[key]) for x, key in editing.parts_of(documents) if isinstance(x[key], str)}
    wanted = {("kind", kind) for kinds in schema.FAMILIES.values() for kind in kinds}
    fields = {"operator": "operator", "reducer": "reducer", "operation": "collective", "to": "dtype"}
    wanted |= {(field, word) for field, words in fields.items() for word in schema.WORDS[words]}
    wanted |= {("to", word) for word in schema.WORDS["conversion"]}
    assert wanted - found == set()


def test_the_format_has_all_that_a_graph_can_hold():
    def kinds(cls):
        return {kind for sub in cls.__subclasses__() for kind in (sub, *kinds(sub))}

    primitives = {kind for kind in kinds(tensor.Node) if kind.__module__.startswith("tilewright.")}
    assert primitives - {control.Control} == set(forms.NODES.values())
    assert set(operators.OPERATORS) == set(schema.WORDS["operator"])
    assert set(operators.REDUCERS) == set(schema.WORDS["reducer"])
    assert {dtype.name for dtype in dtypes.SUPPORTED} == set(schema.WORDS["dtype"])


def test_the_schema_is_as_it_was_released():
    """A word or a kind may be added, both here and there. Nothing else may change."""
    assert json.loads((FOLDER / "schema.json").read_text()) == TABLES


def test_the_docs_describe_the_whole_schema():
    page = (FOLDER.parents[2] / "docs/format.md").read_text()
    records = [*schema.RECORDS.items(), *(x for kinds in schema.FAMILIES.values() for x in kinds.items())]
    names = {name for record, fields in records for name in (record, *fields)}
    assert [name for name in sorted(names) if f"`{name}`" not in page] == []
