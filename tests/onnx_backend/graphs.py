"""Small models in ONNX's text form, and what ONNX's own evaluator gives for them."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import tilewright as tw
from tests.onnx_backend.node_cases import assert_same


def model(text, opset=21, **weights):
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return parsed


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def agrees(proto, *calls, **options):
    """Checks each call, which is a list of inputs, and gives the prepared model."""
    prepared, reference = tw.onnx.prepare(proto, **options), ReferenceEvaluator(proto)
    for inputs in calls:
        named = {x.name: np.asarray(value) for x, value in zip(prepared.inputs, inputs, strict=True)}
        assert_same(prepared.run(inputs), reference.run(None, named), atol=1e-5)
    return prepared
