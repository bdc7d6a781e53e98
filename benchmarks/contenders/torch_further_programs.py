"""The further programs in PyTorch: first the plain translation, then what its own kernels allow."""

import math

import torch
import torch.nn.functional as F

from benchmarks import further_programs
from benchmarks.contenders import portable
from benchmarks.further_programs import DECIMATION

plain = portable.translated(further_programs, torch)


def decimate(samples, taps):
    return ((samples / 32768).unfold(1, len(taps), DECIMATION) * taps).sum(-1)


def convolved_decimate(samples, taps):
    return F.conv1d(samples[:, None].float(), taps[None, None] / 32768, stride=DECIMATION)[:, 0]


def looped_shortest_paths(distance):
    def step(k, known):
        return k + 1, known.minimum(known.index_select(1, k[None]) + known.index_select(0, k[None]))

    start = torch.zeros((), dtype=torch.int64), distance.clone()
    return torch.while_loop(lambda k, _: k < len(distance), step, start)[1]


def shortest_paths_in_place(distance):
    distance, detour = distance.clone(), torch.empty_like(distance)
    for column, row in zip(distance.T[:, :, None], distance, strict=True):
        torch.minimum(distance, torch.add(column, row, out=detour), out=distance)
    return distance


def skin_vertices(vertices, bones, joints, shares):
    return portable.transformed((bones[joints] * shares[:, :, None, None]).sum(1), vertices)


def skin_by_bags(vertices, bones, joints, shares):
    blended = F.embedding_bag(joints, bones.flatten(1), mode="sum", per_sample_weights=shares)
    return portable.transformed(blended.view(-1, 3, 4), vertices)


def shares_and_evidence(scores):
    return scores.softmax(1), scores.logsumexp(1).mean()


def responsibilities(points, means, variances, priors):
    squares = ((points[:, None] - means) ** 2 / variances).sum(-1)
    return shares_and_evidence(priors.log() - 0.5 * (squares + (2 * math.pi * variances).log().sum(-1)))


def responsibilities_by_products(points, means, variances, priors):
    return shares_and_evidence(portable.scores_by_products(points, means, variances, priors, torch.log))


FORMULATIONS = {
    "option_prices": [plain.option_prices],
    "decimate": [decimate, convolved_decimate],
    "shortest_paths": [looped_shortest_paths, shortest_paths_in_place],
    "skin_vertices": [skin_vertices, skin_by_bags],
    "responsibilities": [responsibilities, responsibilities_by_products],
}
EAGER_ONLY = {shortest_paths_in_place}
# Eagerly, the plain filter would store every product.
COMPILED_ONLY = {decimate, looped_shortest_paths}
