"""Runs ONNX models, through the standard `onnx.backend` interface: `prepare(model).run(inputs)`."""

from tilewright.onnx.backend import is_compatible, prepare, run_model, run_node, supports_device
from tilewright.onnx.errors import ModelError, UnsupportedModel
from tilewright.onnx.inputs import Declared
from tilewright.onnx.prepared import Prepared

__all__ = [
    "Declared",
    "ModelError",
    "Prepared",
    "UnsupportedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]
