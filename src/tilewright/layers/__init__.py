"""The layers of neural networks, which the PyTorch and ONNX front ends share.

They are ordinary NumPy functions, so they work on plain arrays and inside a compiled function alike.
Images are `[batch, channels, *space]`, with any number of spatial dimensions.
"""

from tilewright.layers.activations import erf, erfc, gelu, log_softmax, sigmoid, silu, softmax
from tilewright.layers.attention import attention
from tilewright.layers.convolution import convolution, transposed_convolution
from tilewright.layers.normalisation import batch_norm, group_norm, layer_norm, moments, rms_norm
from tilewright.layers.pooling import average_pool, max_pool, max_pool_places
from tilewright.layers.quantised import integer_convolution, integer_matmul
from tilewright.layers.windows import windows

__all__ = [
    "attention",
    "average_pool",
    "batch_norm",
    "convolution",
    "erf",
    "erfc",
    "gelu",
    "group_norm",
    "integer_convolution",
    "integer_matmul",
    "layer_norm",
    "log_softmax",
    "max_pool",
    "max_pool_places",
    "moments",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "transposed_convolution",
    "windows",
]
