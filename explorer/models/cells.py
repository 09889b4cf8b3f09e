"""ABanditNAS's network of cells: with every operation on every edge for the search, or with one for use."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.errors import InputError
from explorer.models.operations import OPERATIONS, relu_conv

SIZES = {"width": 12, "stem_stride": 2, "head_grid": 3}
"""What a design holds beside its operations, with the defaults."""


def cell_edges(nodes: int) -> list[tuple[int, int]]:
    """Node 0 is the cell's input, and each later node hears from all before it."""
    return [(source, node) for node in range(1, nodes + 1) for source in range(node)]


def edge_names(cells: int, nodes: int) -> list[str]:
    return [f"cell_{cell}_edge_{source}_{node}" for cell in range(1, cells + 1) for source, node in cell_edges(nodes)]


def edge_place(name: str) -> tuple[int, int, int] | None:
    """The cell, source and node in a name like cell_2_edge_0_1, or like edge_0_1 for a lone cell."""
    found = re.fullmatch(r"(?:cell_(\d{1,2})_)?edge_(\d)_(\d)", name)
    return None if found is None else (int(found[1] or 1), int(found[2]), int(found[3]))


def reduction_cells(cells: int) -> set[int]:
    """Counted from 0. They halve the image and double the width."""
    return {cells // 3, 2 * cells // 3}


class Cell(nn.Module):
    def __init__(
        self, channels_in: int, channels: int, nodes: int, stride: int, candidates: Iterator[Sequence[str]]
    ) -> None:
        super().__init__()
        self.nodes = nodes
        self.entry = relu_conv(channels_in, channels, 1)
        self.edges = nn.ModuleList(
            nn.ModuleList(OPERATIONS[name](channels, stride if source == 0 else 1) for name in next(candidates))
            for source, _ in cell_edges(nodes)
        )

    def forward(self, features: Tensor, choices: Iterator[int]) -> Tensor:
        states = {0: self.entry(features)}
        for (source, node), operations in zip(cell_edges(self.nodes), self.edges, strict=True):
            output = operations[next(choices)](states[source])  # type: ignore[index]
            states[node] = output if source == 0 else states[node] + output
        return torch.cat([states[node] for node in range(1, self.nodes + 1)], dim=1)


class CellNetwork(nn.Module):
    """`candidates` lists each edge's operations. Only the chosen path is computed."""

    def __init__(
        self, candidates: Mapping[str, Sequence[str]], channels: int, class_count: int, sizes: Mapping[str, int]
    ) -> None:
        super().__init__()
        cells, nodes = cells_and_nodes(candidates)
        width, stride, grid = (sizes[name] for name in SIZES)
        # The paper's stem is 3x3 and three times the width. A strided one spares a CPU three quarters of the work.
        stem_width = 3 * width if stride == 1 else width
        stem = nn.Conv2d(channels, stem_width, 2 * stride + 1, stride, stride, bias=False)
        self.stem, self.cells = nn.Sequential(stem, nn.BatchNorm2d(stem_width)), nn.ModuleList()
        channels, in_order = stem_width, (candidates[name] for name in edge_names(cells, nodes))
        for index in range(cells):
            stride = 2 if index in reduction_cells(cells) else 1
            width *= stride
            self.cells.append(Cell(channels, width, nodes, stride, in_order))
            channels = nodes * width
        # The paper's global mean takes many epochs to learn from; a grid, normalised, takes few.
        pool = [nn.AdaptiveAvgPool2d(1)] if grid == 1 else [nn.AdaptiveMaxPool2d(grid), nn.BatchNorm2d(channels)]
        self.head = nn.Sequential(nn.ReLU(), *pool, nn.Flatten(), nn.Linear(grid**2 * channels, class_count))
        self.edge_count = len(candidates)

    def forward(self, images: Tensor, choice: Sequence[int] | None = None) -> Tensor:
        choices = iter(choice or [0] * self.edge_count)
        features = self.stem(images.contiguous(memory_format=torch.channels_last))
        for cell in self.cells:
            features = cell(features, choices)
        return self.head(features)


def cells_and_nodes(edges: Mapping[str, Any]) -> tuple[int, int]:
    places = [edge_place(str(name)) or (0, 0, 0) for name in edges]
    cells, nodes = (max((place[at] for place in places), default=0) for at in (0, 2))
    if not places or set(edges) != set(edge_names(cells, nodes)):
        raise InputError(
            "An architecture names every edge of its cells, from cell_1_edge_0_1 on, as search does for images."
        )
    return cells, nodes


def checked_design(design: Any) -> dict[str, Any]:
    """A search's `design`, or just its `architecture`, with the sizes filled in."""
    if not isinstance(design, Mapping) or not isinstance(operations := design.get("operations", design), Mapping):
        raise InputError('An architecture is a JSON object, with an operation for each edge under "operations".')
    cells_and_nodes(operations)
    if unknown := [each for each in operations.values() if not isinstance(each, str) or each not in OPERATIONS]:
        raise InputError(f"There is no operation {unknown[0]!r}. There are: {', '.join(OPERATIONS)}.")
    sizes = {name: design.get(name, default) for name, default in SIZES.items()}
    if not all(type(each) is int and 1 <= each <= 512 for each in sizes.values()):
        raise InputError(f"{', '.join(SIZES)} must be whole numbers from 1 to 512.")
    return {"operations": dict(operations), **sizes}
