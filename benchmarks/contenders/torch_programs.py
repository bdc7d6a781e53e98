"""The programs in PyTorch, with its fused kernels wherever it has them."""

import torch
import torch.nn.functional as F

# So late a step that the fused optimiser's bias correction, which the program lacks, is exactly 1.
LATE_STEP = torch.tensor(1e6)


def add_rms_norm(x, residual, weight):
    h = x + residual
    return h, F.rms_norm(h, weight.shape, weight, 1e-6)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, weight.shape, weight, bias, 1e-5)


def softmax(x):
    return F.softmax(x, -1)


def swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate).mul_(up)


def quantise_rows(x):
    scale = x.abs().amax(-1, keepdim=True).clamp_min_(1e-12).div_(127)
    return (x / scale).round_().to(torch.int8), scale


def rope(x, cos, sin):
    low, high = x.chunk(2, -1)
    return torch.cat([-high, low], -1).mul_(sin[:, None]).addcmul_(x, cos[:, None])


def adam_step(param, grad, m, v):
    m.lerp_(grad, 0.1)
    v.mul_(0.999).addcmul_(grad, grad, value=0.001)
    param.addcdiv_(m, v.sqrt().add_(1e-8), value=-1e-3)


def fused_adam_step(param, grad, m, v):
    """The kernel of `torch.optim.Adam(fused=True)`, without the optimiser's Python overhead."""
    torch._fused_adam_(
        [param], [grad], [m], [v], [], [LATE_STEP],
        lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8, amsgrad=False, maximize=False,
    )  # fmt: skip


def batch_to_space(x):
    _, h, w, c = x.shape
    y = x.view(2, 2, -1, h, w, c).permute(2, 3, 0, 4, 1, 5).reshape(-1, 2 * h, 2 * w, c)
    return y[:, 1:, :-1].contiguous()


def linear_gelu(x, weight, bias):
    return F.gelu(F.linear(x, weight, bias), approximate="tanh")


def gated_mlp(x, w_gate, w_up, w_down):
    return F.linear(F.silu(F.linear(x, w_gate), inplace=True).mul_(F.linear(x, w_up)), w_down)


def causal_attention(q, k, v):
    # The flash kernel takes four dimensions only.
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def matmul(a, b):
    return a @ b


def cross_entropy(logits, labels):
    return F.cross_entropy(logits, labels)


FORMULATIONS = {
    "add_rms_norm": [add_rms_norm],
    "layer_norm": [layer_norm],
    "softmax": [softmax],
    "swiglu": [swiglu],
    "quantise_rows": [quantise_rows],
    "rope": [rope],
    "cross_entropy": [cross_entropy],
    "adam_step": [adam_step, fused_adam_step],
    "batch_to_space": [batch_to_space],
    "linear_gelu": [linear_gelu],
    "gated_mlp": [gated_mlp],
    "causal_attention": [causal_attention],
    "matmul": [matmul],
}
