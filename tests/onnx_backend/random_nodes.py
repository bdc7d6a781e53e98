"""Single nodes with random attributes, checked against ONNX Runtime.

python -m tests.onnx_backend.random_nodes 1000 2000
"""

import random

import numpy as np
import onnxruntime
from onnx import ModelProto, helper, numpy_helper

import tilewright as tw
import tilewright.onnx
from tests.onnx_backend.node_cases import assert_same
from tests.programs.seeds import check_from_command_line


class Draw(random.Random):
    def ints(self, count, least, most):
        return [self.randint(least, most) for _ in range(count)]

    def floats(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype(np.float32)

    def image(self, channels, rank):
        return self.floats(self.randint(1, 2), channels, *self.ints(rank, 7, 10))

    def one_of(self, words):
        return self.choice(words.split())

    def geometry(self, rank):
        if self.random() < 0.3:
            return {"auto_pad": self.one_of("SAME_UPPER SAME_LOWER VALID"), "strides": self.ints(rank, 1, 2)}
        return {
            "pads": self.ints(2 * rank, 0, 1),
            "strides": self.ints(rank, 1, 3),
            "dilations": self.ints(rank, 1, 2),
        }


def convolution(draw):
    rank, groups, inputs, outputs = draw.ints(4, 1, 3)
    name, window = draw.one_of("Conv ConvTranspose"), draw.ints(rank, 2, 3)
    channels = (groups * outputs, inputs) if name == "Conv" else (groups * inputs, outputs)
    tensors = [
        draw.image(groups * inputs, rank),
        draw.floats(*channels, *window),
        draw.floats(groups * outputs),
    ]
    return name, tensors, 1, {"group": groups, **draw.geometry(rank)}


def pooling(draw):
    rank, name = draw.randint(1, 2), draw.one_of("MaxPool AveragePool LpPool")
    attributes = {"kernel_shape": draw.ints(rank, 2, 3), **draw.geometry(rank)}
    if "pads" in attributes:
        attributes["ceil_mode"] = draw.randint(0, 1)
    if name == "AveragePool" and not attributes.get("ceil_mode"):
        attributes["count_include_pad"] = draw.randint(0, 1)
    return name, [draw.image(2, rank)], 1 + (name == "MaxPool"), attributes


def resizing(draw):
    x = draw.image(2, 2)
    scales = np.float32([1, 1, *draw.choices([0.5, 0.75, 1.5, 2, 3], k=2)])
    lengths = [scales] if draw.random() < 0.5 else [None, np.array([*x.shape[:2], *draw.ints(2, 2, 20)])]
    attributes = {
        "mode": draw.one_of("nearest linear cubic"),
        "nearest_mode": draw.one_of("floor ceil round_prefer_floor round_prefer_ceil"),
        "coordinate_transformation_mode": draw.one_of(
            "half_pixel pytorch_half_pixel asymmetric align_corners"
        ),
    }
    return "Resize", [x, None, *lengths], 1, attributes


def sampling(draw):
    x = draw.image(2, 2)
    attributes = {
        "mode": draw.one_of("nearest linear cubic"),
        "padding_mode": draw.one_of("zeros border reflection"),
        "align_corners": draw.randint(0, 1),
    }
    return "GridSample", [x, draw.floats(len(x), 3, 4, 2)], 1, attributes


def slicing(draw):
    bounds = [*range(-7, 8), -(2**63), 2**31 - 2]
    starts, ends, steps = (np.array(draw.choices(pool, k=2)) for pool in (bounds, bounds, [-2, -1, 1, 3]))
    return "Slice", [draw.floats(4, 2, 5), starts, ends, np.array([-1, 0]), steps], 1, {}


def padding(draw):
    return (
        "Pad",
        [draw.floats(6, 7), np.array(draw.ints(4, -1, 3))],
        1,
        {"mode": draw.one_of("constant edge reflect")},
    )


def recurrence(draw):
    name, gates = draw.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = draw.one_of("forward reverse bidirectional")
    sides, width = 1 + (direction == "bidirectional"), 4 * gates
    weights = [draw.floats(sides, *shape) / 2 for shape in ((width, 3), (width, 4), (2 * width,))]
    state = [np.int32(draw.ints(2, 1, 6)), draw.floats(sides, 2, 4)]
    state += [draw.floats(sides, 2, 4), draw.floats(sides, 12)] * (name == "LSTM")
    attributes = {"direction": direction, "hidden_size": 4}
    attributes |= {"linear_before_reset": draw.randint(0, 1)} if name == "GRU" else {}
    return name, [draw.floats(6, 2, 3), *weights, *state], 2 + (name == "LSTM"), attributes


def selection(draw):
    x = np.round(draw.floats(3, 6, 4)).astype(draw.choice([np.float32, np.int64]))
    return (
        "TopK",
        [x, np.array([draw.randint(1, 3)])],
        2,
        {"axis": draw.randint(-3, 2), "largest": draw.randint(0, 1)},
    )


def integer_arithmetic(draw):
    left, right = np.array(draw.ints(6, -9, 9)), np.array(draw.choices([-4, -1, 2, 3], k=6))
    return draw.one_of("Add Sub Mul Div Mod Min Max Less Equal"), [left, right], 1, {}


KINDS = [
    convolution,
    pooling,
    resizing,
    sampling,
    slicing,
    padding,
    recurrence,
    selection,
    integer_arithmetic,
]


def check(seed):
    draw = Draw(seed)
    name, tensors, outputs, attributes = KINDS[seed % len(KINDS)](draw)
    names = ["" if x is None else f"x{place}" for place, x in enumerate(tensors)]
    given = {key: x for key, x in zip(names, tensors, strict=True) if key}
    fed = {key: x for key, x in given.items() if draw.random() < (0.8 if key == "x0" else 0.3)}
    node = helper.make_node(name, names, [f"y{place}" for place in range(outputs)], **attributes)
    graph = helper.make_graph(
        [node],
        "random",
        [
            helper.make_tensor_value_info(
                key, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if key == "x0" else x.shape
            )
            for key, x in fed.items()
        ],
        list(map(helper.make_empty_tensor_value_info, node.output)),
        [numpy_helper.from_array(x, key) for key, x in given.items() if key not in fed],
    )
    model = ModelProto(graph=graph, ir_version=10, opset_import=[helper.make_opsetid("", 22)])
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, fed)
    dynamic = draw.random() < 0.3
    try:
        assert_same(tw.onnx.run_model(model, fed, dynamic=dynamic), expected, atol=1e-4)
    except Exception as error:
        error.add_note(f"seed {seed}: {name} {attributes}, fed {list(fed)}, dynamic={dynamic}")
        raise


if __name__ == "__main__":
    check_from_command_line(check)
