"""The weight-sharing network: every operation on every edge, of which one path runs at a time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from explorer.models.operations import OPERATIONS, batch_norm, relu_conv


def cell_edges(nodes: int) -> list[tuple[int, int]]:
    """Node 0 is the cell's input, and each later node hears from all before it."""
    return [(source, node) for node in range(1, nodes + 1) for source in range(node)]


class Cell(nn.Module):
    def __init__(self, channels_in: int, channels: int, nodes: int) -> None:
        super().__init__()
        self.nodes = nodes
        self.entry = relu_conv(channels_in, channels, 1)
        self.edges = nn.ModuleList(
            nn.ModuleList(build(channels) for build in OPERATIONS.values()) for _ in cell_edges(nodes)
        )

    def forward(self, features: Tensor, choices: Iterator[int]) -> Tensor:
        states = {0: self.entry(features)}
        for (source, node), operations in zip(cell_edges(self.nodes), self.edges, strict=True):
            output = operations[next(choices)](states[source])  # type: ignore[index]
            states[node] = output if source == 0 else states[node] + output
        return torch.cat([states[node] for node in range(1, self.nodes + 1)], dim=1)


class Supernet(nn.Module):
    """A strided stem, cells with pooling after the first two, and a linear layer over a 3x3 grid."""

    def __init__(self, image_channels: int, class_count: int, *, cells: int, nodes: int, channels: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(image_channels, channels, 5, 2, 2, bias=False), batch_norm(channels))
        widths = [channels * 2 ** min(index, 2) for index in range(cells)]
        inputs = [channels, *(nodes * width for width in widths)]
        self.cells = nn.ModuleList(Cell(inputs[index], width, nodes) for index, width in enumerate(widths))
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.head = nn.Sequential(
            nn.ReLU(), nn.AdaptiveMaxPool2d(3), nn.Flatten(), nn.Linear(9 * inputs[-1], class_count)
        )
        self.edge_names = [
            f"cell_{cell}_edge_{source}_{node}" for cell in range(1, cells + 1) for source, node in cell_edges(nodes)
        ]

    def forward(self, images: Tensor, choice: Sequence[int]) -> Tensor:
        choices = iter(choice)
        features = self.stem(images.contiguous(memory_format=torch.channels_last))
        for index, cell in enumerate(self.cells):
            features = cell(self.pool(features) if index in (1, 2) else features, choices)
        return self.head(features)
