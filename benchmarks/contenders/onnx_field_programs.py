"""The field programs as ONNX graphs: first in standard operators, then as ONNX Runtime runs them faster."""

import numpy as np
from onnx import TensorProto, numpy_helper
from onnxscript import graph, script
from onnxscript import opset23 as op

from benchmarks.contenders.onnx_programs import microsoft
from benchmarks.contenders.portable import GRAY_SCOTT_STEPS


def constant(values, dtype=np.float32) -> TensorProto:
    return numpy_helper.from_array(np.asarray(values, dtype))


INFINITY = constant(np.inf, np.float64)
CROSS, CENTRE = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]]), np.pad([[1]], 1)


@script()
def heat_step(u):
    inner = u[1:-1, 1:-1, 1:-1]
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    around = around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    # A literal would be rounded to float32.
    rate = op.Constant(value=constant(0.1, np.float64))
    return u + op.Pad((around - inner * 6.0) * rate, [1, 1, 1, 1, 1, 1])


@script()
def laplacian(a):
    p = op.Pad(a, [1, 1, 1, 1], mode="wrap")
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - a * 4.0


@script(default_opset=op)
def gray_scott(u, v):
    for _ in range(GRAY_SCOTT_STEPS):
        reaction = u * v * v
        u = u + laplacian(u) * 0.16 - reaction + (1.0 - u) * 0.035
        v = v + laplacian(v) * 0.08 + reaction - v * 0.1
    return u, v


@script()
def convolved_gray_scott(u, v):
    """Each field's linear terms are one convolution."""
    u_filter = op.Constant(value=constant([[0.16 * CROSS + 0.965 * CENTRE]]))
    v_filter = op.Constant(value=constant([[0.08 * CROSS + 0.9 * CENTRE]]))
    ring = op.Constant(value_ints=[0, 0, 1, 1] * 2)
    a, b = op.Unsqueeze(u, [0, 1]), op.Unsqueeze(v, [0, 1])
    for _ in range(GRAY_SCOTT_STEPS):
        reaction = a * b * b
        a = op.Conv(op.Pad(a, ring, mode="wrap"), u_filter, [0.035]) - reaction
        b = op.Conv(op.Pad(b, ring, mode="wrap"), v_filter) + reaction
    return op.Squeeze(a, [0, 1]), op.Squeeze(b, [0, 1])


@script()
def gravity(position, mass):
    # With the coordinates outermost, vectors run along the bodies.
    coordinates = op.Transpose(position)
    offset = op.Unsqueeze(coordinates, [1]) - op.Unsqueeze(coordinates, [2])
    squared = op.ReduceSum(offset * offset, [0]) + 0.01
    return op.Transpose(op.ReduceSum(offset * (mass / (squared * op.Sqrt(squared))), [2], keepdims=0))


@script()
def standardise_columns(x):
    centred = x - op.ReduceMean(x, [0])
    return centred / op.Sqrt(op.ReduceMean(centred * centred, [0]))


@script()
def column_summary(columns):
    missing, infinity = op.IsNaN(columns), op.Constant(value=INFINITY)
    gaps = op.ReduceSum(op.Cast(missing, to=TensorProto.INT64), [1], keepdims=0)
    total = op.ReduceSum(op.Where(missing, 0.0, columns), [1], keepdims=0)
    low = op.ReduceMin(op.Where(missing, infinity, columns), [1], keepdims=0)
    high = op.ReduceMax(op.Where(missing, -infinity, columns), [1], keepdims=0)
    return total / op.CastLike(op.Shape(columns, start=1) - gaps, total), low, high, gaps


@script()
def drawdown(returns):
    """ONNX has no running maximum."""

    @graph()
    def step(fall, worst, row):
        new_fall = op.Max(fall - row, 0.0)
        return new_fall, op.Max(worst, new_fall)

    zeros = returns[0] * 0.0
    _, deepest = op.Scan(zeros, zeros, returns[1:], body=step, num_scan_inputs=1)
    return deepest


@script()
def cluster_means(points, centres, nearest):
    numbers = op.Range(0, op.Squeeze(op.Shape(centres, end=1)), 1)
    members = op.CastLike(op.Equal(op.Unsqueeze(numbers, [1]), nearest), points)
    return op.MatMul(members, points) / op.Max(op.ReduceSum(members, [1]), 1.0)


@script()
def kmeans_step(points, centres):
    distances = op.ReduceSumSquare(op.Unsqueeze(points, [1]) - centres, [2], keepdims=0)
    return cluster_means(points, centres, op.ArgMin(distances, axis=1, keepdims=0))


@script()
def kmeans_by_product(points, centres):
    distances = op.Gemm(points, centres, op.ReduceSumSquare(centres, [1], keepdims=0), alpha=-2.0, transB=1)
    return cluster_means(points, centres, op.ArgMin(distances, axis=1, keepdims=0))


@script()
def nearest_by_cosine(queries, corpus):
    scores = op.Gemm(op.LpNormalization(queries), op.LpNormalization(corpus), transB=1)
    best, _ = op.TopK(scores, [5])
    return best


@script()
def nearest_by_scaled_scores(queries, corpus):
    scores = op.Gemm(op.LpNormalization(queries), corpus, transB=1) / op.ReduceL2(corpus, [1], keepdims=0)
    best, _ = op.TopK(scores, [5])
    return best


@script()
def sobel_edges(image):
    planes = op.Cast(op.Transpose(image, perm=[2, 0, 1]), to=TensorProto.FLOAT)
    p = op.Pad(planes[0] * 0.299 + planes[1] * 0.587 + planes[2] * 0.114, [1, 1, 1, 1], mode="edge")
    smooth_down, smooth_across = p[:-2] + p[1:-1] * 2.0 + p[2:], p[:, :-2] + p[:, 1:-1] * 2.0 + p[:, 2:]
    across, down = smooth_down[:, 2:] - smooth_down[:, :-2], smooth_across[2:] - smooth_across[:-2]
    strength = op.Sqrt(across * across + down * down)
    return op.Cast(op.Min(strength, 255.0), to=TensorProto.UINT8)


@script()
def unsharp_mask(image, taps):
    # The planes go in as the batch.
    p = op.Pad(op.Unsqueeze(image, [1]), op.Shape(taps) / 2 * [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")
    rows = op.Conv(p, op.Reshape(taps, [1, 1, 1, -1]))
    return image * 2.5 - op.Squeeze(op.Conv(rows, op.Reshape(taps * 1.5, [1, 1, -1, 1])), [1])


@script()
def equalise(image):
    pixels = op.Cast(image, to=TensorProto.INT32)
    flat = op.Reshape(pixels, [-1])
    ones = op.Expand(op.Constant(value=constant(1, np.int32)), op.Shape(flat))
    counts = op.ScatterElements(op.Constant(value=constant([0] * 256, np.int32)), flat, ones, reduction="add")
    below = op.CumSum(op.Cast(counts, to=TensorProto.INT64), 0)
    return op.Gather(op.Cast(below * 255 / op.Size(image), to=TensorProto.UINT8), pixels)


@script()
def in_onnx_order(gates):
    i, f, g, o = op.Split(gates, num_outputs=4)
    return op.Unsqueeze(op.Concat(i, o, f, g, axis=0), [0])


def lstm(_steps, _batch, _width, hidden):
    @script()
    def lstm(x, w_input, w_hidden, bias):
        biases = op.Concat(in_onnx_order(bias), op.Unsqueeze(bias * 0.0, [0]), axis=1)
        y, _h, _c = op.LSTM(x, in_onnx_order(w_input), in_onnx_order(w_hidden), biases, hidden_size=hidden)
        return op.Squeeze(y, [1])

    return lstm


@script()
def viterbi_scores(emissions, transitions):
    @graph()
    def step(best, emission):
        return op.ReduceMax(op.Unsqueeze(best, [1]) + transitions, [0], keepdims=0) + emission

    return op.Scan(emissions[0], emissions[1:], body=step, num_scan_inputs=1)


@script()
def embedding_bag(table, indices, strengths):
    return op.Squeeze(op.MatMul(op.Unsqueeze(strengths, [1]), op.Gather(table, indices)), [1])


@script()
def sparse_matvec(values, columns, starts, x):
    """ONNX has no segment sum: a row's is the difference of two running sums."""
    running = op.Pad(op.CumSum(values * op.GatherElements(x, columns), 0), [1, 0])
    at_starts = op.GatherElements(running, starts)
    return at_starts[1:] - at_starts[:-1]


@script()
def logistic_loss(x, labels, w):
    z = op.MatMul(x, w)
    loss = op.ReduceMean(op.Softplus(z) - labels * z, keepdims=0)
    return loss, op.MatMul(op.Sigmoid(z) - labels, x) / op.CastLike(op.Size(labels), x)


@script()
def layer_norm_gradient(upstream, x, weight):
    normed, _, scale = op.LayerNormalization(x, weight * 0.0 + 1.0, epsilon=1e-5)
    g = upstream * weight
    dx = scale * (g - op.ReduceMean(g, [1]) - normed * op.ReduceMean(g * normed, [1]))
    return dx, op.ReduceSum(upstream * normed, [0], keepdims=0), op.ReduceSum(upstream, [0], keepdims=0)


@script()
def requantise(total, scale, bias):
    return op.Cast(
        op.Clip(op.Round(op.CastLike(total, scale) * scale + bias), 0.0, 127.0), to=TensorProto.INT8
    )


@script()
def int8_linear(x, weight, scale, bias):
    return requantise(op.MatMulInteger(x, op.Transpose(weight)), scale, bias)


@script()
def unsigned_int8_linear(x, weight, scale, bias):
    """Without VNNI, only the product of two unsigned factors is both fast and exact."""
    zero = op.Constant(value=constant(128, np.uint8))
    left, right = op.CastLike(weight, zero) + zero, op.CastLike(op.Transpose(x), zero) + zero
    return requantise(op.Transpose(op.MatMulInteger(left, right, zero, zero)), scale, bias)


@script()
def int4_matvec(x, packed, scales):
    pairs = op.Unsqueeze(packed, [2])
    nibbles = op.Concat(op.BitwiseAnd(pairs, 15), op.BitShift(pairs, 4, direction="RIGHT"), axis=2)
    weight = (op.CastLike(op.Reshape(nibbles, [0, -1, 64]), x) - 8.0) * op.Unsqueeze(scales, [2])
    return op.MatMul(op.Reshape(weight, [0, -1]), x)


def fused_int4_matvec(n, k):
    @script()
    def fused_int4_matvec(x, packed, scales):
        groups = op.Reshape(packed, [0, -1, 32])
        y = microsoft.MatMulNBits(op.Unsqueeze(x, [0]), groups, scales, K=k, N=n, bits=4, block_size=64)
        return op.Squeeze(y, [0])

    return fused_int4_matvec


FORMULATIONS = {
    "heat_step": [heat_step],
    "gray_scott": [gray_scott, convolved_gray_scott],
    "gravity": [gravity],
    "standardise_columns": [standardise_columns],
    "column_summary": [column_summary],
    "drawdown": [drawdown],
    "kmeans_step": [kmeans_step, kmeans_by_product],
    "nearest_by_cosine": [nearest_by_cosine, nearest_by_scaled_scores],
    "sobel_edges": [sobel_edges],
    "unsharp_mask": [unsharp_mask],
    "equalise": [equalise],
    "lstm": [lstm],
    "viterbi_scores": [viterbi_scores],
    "embedding_bag": [embedding_bag],
    "sparse_matvec": [sparse_matvec],
    "logistic_loss": [logistic_loss],
    "layer_norm_gradient": [layer_norm_gradient],
    "int8_linear": [int8_linear, unsigned_int8_linear],
    "int4_matvec": [int4_matvec, fused_int4_matvec],
}
# MatMulNBits has a fast kernel only for weights that are part of the model, which it packs beforehand.
CONSTANT_INPUTS = {"fused_int4_matvec": ("packed", "scales")}
