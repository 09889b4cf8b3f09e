"""Sparsity and roughness of (N, rows, columns) effect maps. The definitions are ours, after Ren et al."""

import math

import torch
from torch import Tensor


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
