"""Sparsity and roughness of (N, rows, columns) effect maps. The definitions are ours, after Ren et al."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def sparsity(effects: Tensor) -> Tensor:
    """Hoyer's measure of the positive effects: 0 if they are even, 1 if one patch has all; NaN if there are none."""
    positive = effects.clamp_min(0).flatten(1)
    root = math.sqrt(positive.shape[1])
    return ((root - positive.sum(1) / positive.norm(dim=1)) / (root - 1)).clamp(0, 1)


def total_variation(effects: Tensor) -> Tensor:
    """The mean absolute difference between patches that share a side."""
    return torch.cat([effects.diff(dim=axis).flatten(1) for axis in (1, 2)], dim=1).abs().mean(1)


def scaled_variation(effects: Tensor) -> Tensor:
    """Total variation of the map divided by its largest effect, which inflated logits cannot raise."""
    return total_variation(effects) / effects.abs().amax((1, 2)).clamp_min(1e-30)


def supporting_share(effects: Tensor) -> Tensor:
    return (effects > 0).flatten(1).float().mean(1)


def sign_changes(effects: Tensor) -> Tensor:
    """The share of neighbouring patches whose effects have opposite signs."""
    return total_variation((effects > 0).float())


def texture(images: Tensor, patch_size: Sequence[int], grid: Sequence[int]) -> Tensor:
    """(N, rows, columns): the mean absolute difference between neighbouring pixels, in each patch."""
    down, across = F.pad(images.diff(dim=2).abs(), (0, 0, 0, 1)), F.pad(images.diff(dim=3).abs(), (0, 1))
    return F.avg_pool2d((down + across).mean(1) / 2, list(patch_size), ceil_mode=True)[:, : grid[0], : grid[1]]


def texture_ranks(textures: Tensor) -> Tensor:
    """(N, patches): from near 0 for an image's flattest patch to near 1 for its busiest. Ties share a rank."""
    flat = textures.flatten(1)
    ordered = flat.sort(1).values
    return (torch.searchsorted(ordered, flat) + torch.searchsorted(ordered, flat, right=True)) / (2 * flat.shape[1])


def texture_of_support(effects: Tensor, textures: Tensor) -> Tensor:
    """The mean texture rank of the positive effects, weighted by them: 0.5 if they ignore texture."""
    positive = effects.clamp_min(0).flatten(1)
    return (positive * texture_ranks(textures)).sum(1) / positive.sum(1)
