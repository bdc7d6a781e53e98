"""The JSON form."""

import json

import numpy as np
import pytest
import samples
import steered

from tilewright.ir import tensor
from tilewright.ir.evaluator import evaluate
from tilewright.ir.printer import text
from tilewright.ir.serial import from_json, to_json


@pytest.mark.parametrize("make", samples.ALL)
def test_a_round_trip_keeps_text_sharing_and_meaning(make):
    level = make()
    saved = to_json(level)
    loaded = from_json(saved)
    assert text(loaded) == text(level) and to_json(loaded) == saved
    np.testing.assert_equal(*(evaluate(each, samples.arguments_for(each)) for each in (loaded, level)))
    json.loads(saved, parse_constant=pytest.fail)


@pytest.mark.parametrize("make", steered.ALL)
def test_a_round_trip_keeps_control_flow(make):
    level = make()
    loaded = from_json(saved := to_json(level))
    assert text(loaded) == text(level) and to_json(loaded) == saved
    np.testing.assert_equal(*(evaluate(each, *steered.arguments_for(each)) for each in (loaded, level)))


def test_a_graph_deeper_than_the_stack():
    graph = samples.graph()
    ((out, node),) = graph.outputs
    for _ in range(3000):
        node = tensor.Map("negative", (node,))
    deep = tensor.Graph("deep", graph.arguments, ((out, node),))
    assert len(from_json(to_json(deep)).nodes()) == len(deep.nodes())


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved[:-9],
        lambda saved: "[]",
        lambda saved: saved.replace('"version":2', '"version":99'),
        lambda saved: saved.replace('"Buffer"', '"Popen"'),
        lambda saved: saved.replace('"float32"', '"object"'),
        lambda saved: saved.replace('"shape":[100,896]', '"shape":[100,895]'),
    ],
)
def test_other_text_is_refused(damage):
    with pytest.raises(ValueError, match="isn't a valid Tilewright program"):
        from_json(damage(to_json(samples.tile_program())))
