"""Batches of random keypoints on random feature maps."""

import torch

from otgm.api import FeatureMaps, PairBatch
from otgm.nn.graphs import build_graphs


def random_batch(source_sizes=(5, 4), target_sizes=(5, 4), images=None):
    pairs = len(source_sizes)
    if images is None:
        images = FeatureMaps((torch.randn(pairs, 16, 16, 6),), torch.randn(pairs, 6), torch.arange(pairs))
    return PairBatch(
        *(
            build_graphs([256 * torch.rand(n, 2).numpy() for n in sizes], images)
            for sizes in (source_sizes, target_sizes)
        )
    )
