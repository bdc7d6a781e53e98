"""ONNX's operators on traced tensors, one family to a module. Importing them fills the table."""

from tilewright.onnx.operators import (  # noqa: F401
    control,
    elementwise,
    images,
    indexing,
    networks,
    quantisation,
    recurrent,
    reductions,
    resizing,
    sequences,
    shapes,
)

# These have function bodies, which need an operator that we lack.
REFUSED = frozenset({"Bernoulli"})
