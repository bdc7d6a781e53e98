"""The programs in PyTorch, with its fused kernels wherever it has them."""

import functools

import torch
import torch.nn.functional as F


@functools.cache
def late_step(device):
    """So late that the fused optimiser's bias correction, which the program lacks, is exactly 1."""
    return torch.tensor(1e6, device=device)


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
        [param], [grad], [m], [v], [], [late_step(param.device)],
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


def gather_pages(pages, page_table):
    """[batch, heads, tokens, d], in a single copy."""
    _, heads, page, d = pages.shape
    rows = page_table[:, None] * heads + torch.arange(heads, device=pages.device)[:, None]
    return F.embedding(rows, pages.view(-1, page * d)).view(len(page_table), heads, -1, d)


def gathered_paged_attention(q, k_pages, v_pages, page_table, lengths):
    k, v = gather_pages(k_pages, page_table), gather_pages(v_pages, page_table)
    return F.scaled_dot_product_attention(
        q, k, v, torch.arange(k.shape[2], device=k.device) < lengths[:, None, None, None]
    )


def looped_paged_attention(q, k_pages, v_pages, page_table, lengths):
    outputs = []
    for b, length in enumerate(lengths.tolist()):
        used = page_table[b : b + 1, : -(-length // k_pages.shape[2])]
        k, v = (gather_pages(pages, used)[:, :, :length] for pages in (k_pages, v_pages))
        outputs.append(F.scaled_dot_product_attention(q[b : b + 1], k, v))
    return torch.cat(outputs)


def fusible_paged_attention(q, k_pages, v_pages, page_table, lengths):
    """With sums in place of matrix products, a compiler can read the pages where they are."""
    k, v = (gather_pages(pages, page_table)[:, :, None] for pages in (k_pages, v_pages))
    scores = (q[:, :, :, None] * k).sum(-1) * q.shape[-1] ** -0.5
    scores = scores.masked_fill(
        torch.arange(k.shape[3], device=k.device) >= lengths[:, None, None, None], -torch.inf
    )
    return (scores.softmax(-1)[..., None] * v).sum(-2)


def route(x, router):
    return F.linear(x, router).softmax(-1).topk(2)


def looped_experts(x, router, w_up, w_down):
    gates, chosen = route(x, router)
    order = chosen.flatten().argsort()
    counts = chosen.flatten().bincount(minlength=len(router)).tolist()
    tokens = order // 2
    outputs = [
        F.linear(F.silu(F.linear(rows, w_up[expert]), inplace=True), w_down[expert])
        for expert, rows in enumerate(x[tokens].split(counts))
        if counts[expert]
    ]
    return torch.zeros_like(x).index_add_(0, tokens, torch.cat(outputs).mul_(gates.view(-1, 1)[order]))


def grouped_experts(x, router, w_up, w_down):
    gates, chosen = route(x, router)
    experts, order = chosen.flatten().sort()
    ends = torch.searchsorted(experts, torch.arange(len(router), device=x.device), right=True, out_int32=True)
    tokens = order // 2
    hidden = F.silu(F.grouped_mm(x[tokens], w_up.mT, offs=ends), inplace=True)
    outputs = F.grouped_mm(hidden, w_down.mT, offs=ends)
    return torch.zeros_like(x).index_add_(0, tokens, outputs.mul_(gates.view(-1, 1)[order]))


def dense_experts(x, router, w_up, w_down):
    gates, chosen = route(x, router)
    weights = x.new_zeros(len(x), len(router)).scatter_(1, chosen, gates)
    hidden = F.silu(F.linear(x, w_up.flatten(0, 1)), inplace=True).view(len(x), len(router), -1)
    return torch.bmm(hidden.mul_(weights[:, :, None]).transpose(0, 1), w_down.mT).sum(0)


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
    "flash_attention": [causal_attention],
    "paged_attention": [gathered_paged_attention, looped_paged_attention, fusible_paged_attention],
    "mixture_of_experts": [looped_experts, grouped_experts, dense_experts],
    "matmul": [matmul],
}
# Inductor fuses the plain update itself. It has no graph for these loops or for a float32 grouped product.
EAGER_ONLY = {fused_adam_step, looped_paged_attention, looped_experts, grouped_experts}
COMPILED_ONLY = {fusible_paged_attention}
