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
    sampling,
    sequences,
    shapes,
)

# These have function bodies, which need an operator that we lack.
REFUSED = frozenset({"Bernoulli"})

# The values that we implement of each text attribute, by its name alone or after its operator's.
CHOICES = {
    "activations": "Relu Sigmoid Softplus Softsign Tanh",
    "auto_pad": "NOTSET SAME_LOWER SAME_UPPER VALID",
    "coordinate_transformation_mode": "align_corners asymmetric half_pixel half_pixel_symmetric "
    "pytorch_half_pixel tf_crop_and_resize tf_half_pixel_for_nn",
    "direction": "bidirectional forward reverse",
    "keep_aspect_ratio_policy": "not_larger not_smaller stretch",
    "nearest_mode": "ceil floor round_prefer_ceil round_prefer_floor",
    "padding_mode": "border reflection zeros",
    "reduction": "add max min mul none",
    "BitShift direction": "LEFT RIGHT",
    "DepthToSpace mode": "CRD DCR",
    "Gelu approximate": "none tanh",
    "GridSample mode": "bicubic bilinear cubic linear nearest",
    "Pad mode": "constant edge reflect wrap",
    "Resize mode": "cubic linear nearest",
    "SpaceToDepth mode": "CRD DCR",
    "TensorScatter mode": "circular linear",
    "Upsample mode": "bilinear linear nearest",
}
