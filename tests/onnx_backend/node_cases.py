"""The node tests that the installed onnx package generates.

To run them all, or those whose names match a pattern:

    python -m tests.onnx_backend.node_cases [PATTERN]
"""

import collections
import functools
import re
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import tilewright as tw
import tilewright.onnx

# The suite's own runner allows bfloat16 this much.
BFLOAT16_TOLERANCE = 2**-6


@functools.cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases(None)}


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(actual, expected, rtol=1e-4, atol=1e-6):
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    elif expected is None:
        assert actual is None
    elif (expected := np.asarray(expected)).dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        rtol = max(rtol, BFLOAT16_TOLERANCE) if expected.dtype.name == "bfloat16" else rtol
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def frozen(model, inputs):
    """The model with its tensor inputs as initializers, and the other inputs."""
    model, others = onnx.ModelProto.FromString(model.SerializeToString()), []
    for declared, value in zip(model.graph.input, inputs, strict=True):
        if declared.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
        else:
            others.append(value)
    return model, others


def check(case, freeze=False, **options):
    """Raises `UnsupportedModel` if the case is refused, and anything else if it is wrong."""
    for inputs, expected in case.data_sets:
        model, inputs = (
            frozen(case.model, plain(list(inputs))) if freeze else (case.model, plain(list(inputs)))
        )
        actual = tw.onnx.prepare(model, **options).run(inputs)
        assert_same(actual, plain(list(expected)), case.rtol, case.atol)


def main(pattern="", **options):
    verdicts = collections.Counter()
    for name, case in all_cases().items():
        if re.search(pattern, name):
            try:
                check(case, **options)
                verdicts["right"] += 1
            except tw.onnx.UnsupportedModel:
                verdicts["refused"] += 1
            except Exception as error:
                verdicts["wrong"] += 1
                print(f"{name}: {error!r}")
    print(dict(verdicts))
    return verdicts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
