"""Gaussian natural-parameter layers (Wang, Shi and Yeung, 2016): each value is a mean with a variance."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEAST_VARIANCE = 1e-12


class Gaussian(NamedTuple):
    mean: Tensor
    variance: Tensor


class NaturalLinear(nn.Module):
    """Weights and biases are independent Gaussians too, so the two moments are exact."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        scale = math.sqrt(6 / (inputs + outputs))
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-scale, scale))
        self.bias = nn.Parameter(torch.zeros(outputs))
        # Variances are the softplus of these.
        self.weight_spread = nn.Parameter(torch.empty(outputs, inputs).uniform_(1e-6, 0.01 * scale).expm1().log())
        self.bias_spread = nn.Parameter(torch.full((outputs,), -2.0))

    def forward(self, given: Gaussian) -> Gaussian:
        from_weights = F.linear(
            given.variance + given.mean**2, F.softplus(self.weight_spread), F.softplus(self.bias_spread)
        )
        return Gaussian(
            F.linear(given.mean, self.weight, self.bias), from_weights + F.linear(given.variance, self.weight**2)
        )


class NaturalReLU(nn.Module):
    """Exact, with the normal distribution itself: the authors' sigmoid stand-in can give a negative mean."""

    def forward(self, given: Gaussian) -> Gaussian:
        deviation = given.variance.clamp_min(_LEAST_VARIANCE).sqrt()
        ratio = given.mean / deviation
        above, edge = torch.special.ndtr(ratio), deviation * torch.exp(-(ratio**2) / 2) / math.sqrt(2 * math.pi)
        mean = given.mean * above + edge
        square = (given.mean**2 + given.variance) * above + given.mean * edge
        return Gaussian(mean, (square - mean**2).clamp_min(0))
