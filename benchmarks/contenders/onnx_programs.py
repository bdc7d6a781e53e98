"""The programs as ONNX graphs, first in standard operators, then with ONNX Runtime's own.

Those that update arguments return the new values instead.
"""

from onnx import TensorProto
from onnxscript import opset23 as op
from onnxscript import script
from onnxscript.values import Opset

microsoft = Opset("com.microsoft", 1)


@script()
def add_rms_norm(x, residual, weight):
    h = x + residual
    return h, op.RMSNormalization(h, weight, epsilon=1e-6)


@script()
def fused_add_rms_norm(x, residual, weight):
    y, _mean, _scale, h = microsoft.SkipSimplifiedLayerNormalization(x, residual, weight, epsilon=1e-6)
    return h, y


@script()
def layer_norm(x, weight, bias):
    return op.LayerNormalization(x, weight, bias, epsilon=1e-5)


@script()
def softmax(x):
    return op.Softmax(x)


@script()
def silu(x):
    """ONNX Runtime fuses this by itself, as it does a product with its transposed factor."""
    return x * op.Sigmoid(x)


@script()
def swiglu(x):
    gate, up = op.Split(x, axis=-1, num_outputs=2)
    return silu(gate) * up


@script()
def quantise_rows(x):
    scale = op.Max(op.ReduceMax(op.Abs(x), [-1]), 1e-12) / 127.0
    return op.Cast(op.Round(x / scale), to=TensorProto.INT8), scale


@script()
def fused_quantise_rows(x):
    scale = op.Max(op.ReduceMax(op.Abs(x), [-1]), 1e-12) / 127.0
    return op.QuantizeLinear(x, op.Squeeze(scale, [1]), axis=0, output_dtype=TensorProto.INT8), scale


@script()
def rope(x, cos, sin):
    # RotaryEmbedding can't express this: it gives both halves the same angles.
    low, high = op.Split(x, axis=-1, num_outputs=2)
    return x * op.Unsqueeze(cos, [1]) + op.Concat(-high, low, axis=-1) * op.Unsqueeze(sin, [1])


@script()
def cross_entropy(logits, labels):
    return op.SoftmaxCrossEntropyLoss(logits, labels)


@script()
def gathered_cross_entropy(logits, labels):
    chosen = op.GatherElements(op.LogSoftmax(logits), op.Unsqueeze(labels, [1]), axis=1)
    return -op.ReduceMean(chosen, keepdims=0)


@script()
def adam_step(param, grad, m, v):
    new_m = m * 0.9 + grad * 0.1
    new_v = v * 0.999 + grad * grad * 0.001
    # The rate scales the divisor, as onnxscript's optimiser takes an added 1e-8 for zero.
    return param - new_m / (op.Sqrt(new_v) * 1e3 + 1e-5), new_m, new_v


@script()
def batch_to_space(x):
    blocks = op.Reshape(x, op.Concat([2, 2, -1], op.Shape(x, start=1), axis=0))
    y = op.Reshape(op.Transpose(blocks, perm=[2, 3, 0, 4, 1, 5]), op.Shape(x) * [1, 2, 2, 1] / [4, 1, 1, 1])
    return y[:, 1:, :-1]


@script()
def linear_gelu(x, weight, bias):
    return op.Gelu(op.Gemm(x, weight, bias, transB=1), approximate="tanh")


@script()
def fused_linear_gelu(x, weight, bias):
    return microsoft.FastGelu(op.Gemm(x, weight, transB=1), bias)


@script()
def gated_mlp(x, w_gate, w_up, w_down):
    hidden = silu(op.Gemm(x, w_gate, transB=1)) * op.Gemm(x, w_up, transB=1)
    return op.Gemm(hidden, w_down, transB=1)


# In each attention, heads go in as the batch, which spares a transpose.


@script()
def causal_attention(q, k, v):
    return op.Attention(q, k, v, is_causal=1, q_num_heads=1, kv_num_heads=1)


@script()
def multi_head_attention(q, k, v):
    return microsoft.MultiHeadAttention(q, k, v, num_heads=1, unidirectional=1)


@script()
def group_query_attention(q, k, v):
    length = op.Cast(op.Shape(q, start=1, end=2), to=TensorProto.INT32)
    last = op.Expand(length - 1, op.Shape(q, end=1))
    y, _keys, _values = microsoft.GroupQueryAttention(
        q, k, v, None, None, last, length, num_heads=1, kv_num_heads=1
    )
    return y


@script()
def paged_attention(q, k_pages, v_pages, page_table, lengths):
    # Numbering each head's pages apart lets one copy give [batch, heads, tokens, d].
    heads, page = op.Shape(q, start=1, end=2), op.Shape(k_pages, start=2)
    each_head = op.Unsqueeze(op.Range(0, op.Squeeze(heads), 1), [1])
    rows = op.Unsqueeze(op.Cast(page_table, to=TensorProto.INT64), [1]) * heads + each_head
    by_page, by_token = op.Concat([-1], page, axis=0), op.Concat([0, 0, -1], op.Shape(q, start=3), axis=0)
    k = op.Reshape(op.Gather(op.Reshape(k_pages, by_page), rows), by_token)
    v = op.Reshape(op.Gather(op.Reshape(v_pages, by_page), rows), by_token)
    tokens = op.Cast(op.Range(0, op.Squeeze(op.Shape(k, start=2, end=3)), 1), to=TensorProto.INT32)
    held = tokens < op.Unsqueeze(lengths, [1, 2, 3])
    return op.Attention(q, k, v, op.Expand(held, op.Concat(op.Shape(q, start=2, end=3), [1], axis=0)))


@script()
def dense_experts(x, router, w_up, w_down):
    probability = op.Softmax(op.Gemm(x, router, transB=1))
    gates, chosen = op.TopK(probability, [2])
    weights = op.ScatterElements(probability * 0.0, chosen, gates, axis=1)
    hidden = silu(op.MatMul(x, op.Transpose(w_up, perm=[0, 2, 1])))
    weighted = hidden * op.Unsqueeze(op.Transpose(weights), [2])
    return op.ReduceSum(op.MatMul(weighted, op.Transpose(w_down, perm=[0, 2, 1])), [0], keepdims=0)


@script()
def fused_experts(x, router, w_up, w_down):
    logits = op.Gemm(x, router, transB=1)
    return microsoft.MoE(
        x, logits, w_up, None, w_down, k=2, activation_type="silu", normalize_routing_weights=0
    )


@script()
def matmul(a, b):
    return op.MatMul(a, b)


FORMULATIONS = {
    "add_rms_norm": [add_rms_norm, fused_add_rms_norm],
    "layer_norm": [layer_norm],
    "softmax": [softmax],
    "swiglu": [swiglu],
    "quantise_rows": [quantise_rows, fused_quantise_rows],
    "rope": [rope],
    "cross_entropy": [cross_entropy, gathered_cross_entropy],
    "adam_step": [adam_step],
    "batch_to_space": [batch_to_space],
    "linear_gelu": [linear_gelu, fused_linear_gelu],
    "gated_mlp": [gated_mlp],
    "causal_attention": [causal_attention, multi_head_attention, group_query_attention],
    "flash_attention": [causal_attention, multi_head_attention, group_query_attention],
    "paged_attention": [paged_attention],
    "mixture_of_experts": [dense_experts, fused_experts],
    "matmul": [matmul],
}
