"""The contrastive head of the reverse attack."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.classifier import Head


class ContrastiveHead(Head):
    """Maps a classifier's features to unit vectors, and keeps a bank of such vectors from clean images."""

    bank: Tensor

    def __init__(self, blueprint: dict[str, Any]) -> None:
        super().__init__()
        self.blueprint = blueprint
        features, hidden, embedding = blueprint["widths"]
        self.layers = nn.Sequential(
            nn.Linear(features, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, embedding)
        )
        self.register_buffer("bank", torch.zeros(blueprint["bank_size"], embedding))

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(self.layers(features), dim=1)
