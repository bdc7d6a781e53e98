"""What can be wrong with a model."""

from tilewright.errors import CompileError


class ModelError(ValueError):
    """The file or the message isn't a valid ONNX model."""


class UnsupportedModel(CompileError):
    """The model is valid, but uses something that Tilewright lacks."""
