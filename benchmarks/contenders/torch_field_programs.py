"""The field programs in PyTorch: first the plain translation, then what its own kernels allow."""

import torch
import torch.nn.functional as F

from benchmarks import field_programs
from benchmarks.contenders import portable

plain = portable.translated(field_programs, torch)


def heat_step(u):
    new = u.clone()
    new[1:-1, 1:-1, 1:-1] = portable.heated_interior(u)
    return new


def heat_step_in_place(u):
    new, inner = u.clone(), [slice(1, -1)] * 3
    interior = new[*inner].mul_(0.4)
    for axis in range(3):
        for side in (slice(None, -2), slice(2, None)):
            interior.add_(u[*inner[:axis], side, *inner[axis + 1 :]], alpha=0.1)
    return new


def padded_gray_scott(u, v):
    u, v = F.pad(torch.stack([u, v]), [portable.GRAY_SCOTT_STEPS] * 4, "circular")
    for _ in range(portable.GRAY_SCOTT_STEPS):
        u, v = portable.react_inside(u, v)
    return u, v


def gravity_by_axis(position, mass):
    return torch.stack(portable.pulls(position.T.contiguous(), mass, torch.rsqrt), 1)


def gravity_by_distances(position, mass):
    distance = torch.cdist(position, position, compute_mode="donot_use_mm_for_euclid_dist")
    strength = distance.square_().add_(0.01).rsqrt_().pow_(3).fill_diagonal_(0)
    return strength @ (position * mass[:, None]) - position * (strength @ mass)[:, None]


def standardise_columns(x):
    centred = x - x.mean(0)
    return centred * (centred * centred).mean(0).rsqrt()


def batch_norm(x):
    return F.batch_norm(x, None, None, training=True, eps=1e-30)


def column_summary(x):
    missing = x.isnan()
    low, high = x.masked_fill(missing, torch.inf).amin(0), x.masked_fill(missing, -torch.inf).amax(0)
    return x.nanmean(0), low, high, missing.sum(0)


def filled_column_summary(x):
    missing = x.isnan().sum(0)
    low, high = x.nan_to_num(torch.inf).amin(0), x.nan_to_num(-torch.inf).amax(0)
    return x.nansum(0) / (len(x) - missing), low, high, missing


def drawdown(returns):
    wealth = returns.cumsum(0)
    return (wealth.cummax(0).values - wealth).amax(0)


def transposed_drawdown(returns):
    wealth = returns.T.contiguous().cumsum_(1)
    return wealth.cummax(1).values.sub_(wealth).amax(1)


def cluster_means(points, centres, nearest):
    totals = torch.zeros_like(centres).index_add_(0, nearest, points)
    counts = centres.new_zeros(len(centres)).index_add_(0, nearest, points.new_ones(len(points)))
    return totals / counts.clamp_min(1)[:, None]


def kmeans_step(points, centres):
    return cluster_means(points, centres, ((points[:, None] - centres) ** 2).sum(-1).argmin(1))


def kmeans_by_product(points, centres):
    """What `cdist` computes, less the terms that can't change the nearest centre."""
    distances = torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2)
    return cluster_means(points, centres, distances.min(1).indices)


def nearest_by_cosine(queries, corpus):
    return (F.normalize(queries) @ F.normalize(corpus).T).topk(5).values


def nearest_by_scaled_scores(queries, corpus):
    return (F.normalize(queries) @ corpus.T).div_(torch.linalg.vector_norm(corpus, dim=1)).topk(5).values


def padded_grey(image):
    red, green, blue = (image[..., channel] * share for channel, share in enumerate(portable.LUMA))
    return F.pad((red + green + blue)[None], [1] * 4, "replicate")


def sobel_edges(image):
    return portable.squared_gradient(padded_grey(image)[0]).sqrt_().clamp_max_(255).to(torch.uint8)


SOBEL = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
SOBEL_FILTERS = torch.stack([SOBEL, SOBEL.T])[:, None]


def convolved_sobel_edges(image):
    return torch.hypot(*F.conv2d(padded_grey(image), SOBEL_FILTERS)).clamp_max_(255).to(torch.uint8)


def unsharp_mask(image, taps):
    _, height, width = image.shape
    p = F.pad(image, [len(taps) // 2] * 4, "reflect")
    rows = sum(taps[k] * p[:, :, k : k + width] for k in range(len(taps)))
    blurred = sum(taps[k] * rows[:, k : k + height] for k in range(len(taps)))
    return image + 1.5 * (image - blurred)


def convolved_unsharp_mask(image, taps):
    filters = taps.expand(len(image), 1, 1, -1)
    rows = F.conv2d(F.pad(image, [len(taps) // 2] * 4, "reflect"), filters, groups=len(image))
    return F.conv2d(rows, filters.mT, groups=len(image)).lerp_(image, 2.5)


def unsharp_mask_in_place(image, taps):
    blurred, (first, *others) = F.pad(image, [len(taps) // 2] * 4, "reflect"), taps.tolist()
    for axis in (2, 1):
        source, length = blurred, image.shape[axis]
        blurred = source.narrow(axis, 0, length) * first
        for k, tap in enumerate(others, 1):
            blurred.add_(source.narrow(axis, k, length), alpha=tap)
    return blurred.lerp_(image, 2.5)


def levels(counts, image):
    return (counts.cumsum(0) * 255 // image.numel()).to(torch.uint8)


def equalise(image):
    pixels = image.flatten().long()
    counts = pixels.new_zeros(256).scatter_add_(0, pixels, pixels.new_ones(1).expand_as(pixels))
    return levels(counts, image)[pixels].view_as(image)


def equalise_by_bincount(image):
    pixels = image.flatten()
    return levels(pixels.bincount(minlength=256), image).index_select(0, pixels.int()).view_as(image)


def lstm(x, w_input, w_hidden, bias):
    h = c = x.new_zeros(x.shape[1], w_hidden.shape[1])
    out = []
    for gates in F.linear(x, w_input, bias):
        i, f, g, o = torch.addmm(gates, h, w_hidden.T).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        out.append(h)
    return torch.stack(out)


def library_lstm(x, w_input, w_hidden, bias):
    """The kernel of `torch.nn.LSTM`, without the module's Python overhead."""
    zeros = x.new_zeros(1, x.shape[1], w_hidden.shape[1])
    weights = [w_input, w_hidden, bias, torch.zeros_like(bias)]
    return torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, False, False, False)[0]


def viterbi_scores(emissions, transitions):
    best, *later = emissions
    for emission in later:
        best = (best[:, None] + transitions).amax(0) + emission
    return best


def looped_viterbi_scores(emissions, transitions):
    """Unrolled, hundreds of steps take Inductor minutes."""

    def step(t, best):
        return t + 1, (best[:, None] + transitions).amax(0) + emissions.index_select(0, t[None])[0]

    start = torch.ones((), dtype=torch.int64), emissions[0].clone()
    return torch.while_loop(lambda t, _: t < len(emissions), step, start)[1]


def library_embedding_bag(table, indices, strengths):
    return F.embedding_bag(indices, table, mode="sum", per_sample_weights=strengths)


def sparse_matvec(values, columns, starts, x):
    rows = torch.repeat_interleave(starts.diff().long(), output_size=len(values))
    return x.new_zeros(len(starts) - 1).index_add_(0, rows, values * x[columns])


def library_sparse_matvec(values, columns, starts, x):
    shape = len(starts) - 1, len(x)
    return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False).mv(x)


def logistic_loss(x, labels, w):
    z = x @ w
    return F.binary_cross_entropy_with_logits(z, labels), (z.sigmoid() - labels) @ x / len(x)


def library_layer_norm_gradient(upstream, x, weight):
    _, mean, scale = torch.native_layer_norm(x, weight.shape, None, None, 1e-5)
    backward = torch.ops.aten.native_layer_norm_backward.default
    return backward(upstream, x, weight.shape, mean, scale, weight, weight, [True] * 3)


def requantise(total, scale, bias):
    return total.mul_(scale).add_(bias).round_().clamp_(0, 127).to(torch.int8)


def int8_linear(x, weight, scale, bias):
    return requantise(torch._int_mm(x, weight.T).float(), scale, bias)


def int8_linear_in_floats(x, weight, scale, bias):
    """Exact while the sums stay below 2**24, as those of the cases do."""
    return requantise(F.linear(x.float(), weight.float()), scale, bias)


def int4_matvec(x, packed, scales):
    nibbles = torch.stack([packed & 15, packed >> 4], -1).view(*scales.shape, 64)
    return nibbles.float().sub_(8).mul_(scales[:, :, None]).flatten(1) @ x


FORMULATIONS = {
    "heat_step": [heat_step, heat_step_in_place],
    "gray_scott": [plain.gray_scott, padded_gray_scott],
    "gravity": [plain.gravity, gravity_by_axis, gravity_by_distances],
    "standardise_columns": [standardise_columns, batch_norm],
    "column_summary": [column_summary, filled_column_summary],
    "drawdown": [drawdown, transposed_drawdown],
    "kmeans_step": [kmeans_step, kmeans_by_product],
    "nearest_by_cosine": [nearest_by_cosine, nearest_by_scaled_scores],
    "sobel_edges": [sobel_edges, convolved_sobel_edges],
    "unsharp_mask": [unsharp_mask, convolved_unsharp_mask, unsharp_mask_in_place],
    "equalise": [equalise, equalise_by_bincount],
    "lstm": [lstm, library_lstm],
    "viterbi_scores": [viterbi_scores, looped_viterbi_scores],
    "embedding_bag": [plain.embedding_bag, library_embedding_bag],
    "sparse_matvec": [sparse_matvec, library_sparse_matvec],
    "logistic_loss": [logistic_loss],
    "layer_norm_gradient": [plain.layer_norm_gradient, library_layer_norm_gradient],
    "int8_linear": [int8_linear, int8_linear_in_floats],
    "int4_matvec": [int4_matvec, portable.int4_by_halves],
}
# Inductor would call the same kernel, or has no graph for it, or fuses the plain form to the same code.
EAGER_ONLY = {
    heat_step_in_place,
    gravity_by_distances,
    batch_norm,
    filled_column_summary,
    transposed_drawdown,
    convolved_sobel_edges,
    convolved_unsharp_mask,
    unsharp_mask_in_place,
    equalise_by_bincount,
    library_lstm,
    viterbi_scores,
    library_embedding_bag,
    library_sparse_matvec,
    library_layer_norm_gradient,
}
COMPILED_ONLY = {looped_viterbi_scores}
