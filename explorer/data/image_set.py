"""A set of images with their labels and names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from explorer.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_PAIRS_SHOWN = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImageSet:
    images: Tensor
    """float32, (N, C, H, W), in [0, 1], on the CPU."""
    names: list[str]
    labels: Tensor | None = None
    classes: list[str] | None = None
    """What the labels stand for, where the source says."""
    labels_by_name: bool = False
    """True where only the class names mean anything, and the numbers are just their sorted order."""
    labels_predicted: bool = False
    """True where the labels are a model's predictions, carried along by a result."""
    mapping: dict[str, int] = field(default_factory=dict)
    """For labels that were written as text, such as the names of folders: the index that each became."""
    lone_folder: str = ""
    """The one folder that held the pictures. It labels them for a model that has a class of that name."""
    metadata: "pd.DataFrame | None" = None
    """A row for each image."""
    source: str = ""
    """The name of the set, file or folder."""
    split: str = ""
    rows: list[int] | None = None
    """Each image's place in its source, as some may have been left out."""
    source_count: int | None = None
    """How many images the source or its split holds, where that is known."""
    origin: str = ""
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.labels is not None and len(self.labels) != len(self.images):
            raise InputError(f"There are {len(self.labels)} labels for {len(self.images)} images.")

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, selection: int | slice | Sequence[int] | Tensor) -> Self:
        """A smaller set, by index, slice, list of indices or mask."""
        rows = torch.arange(len(self))[selection].reshape(-1)  # type: ignore[index]
        return replace(
            self,
            # A slice is a view, and so costs no memory.
            images=self.images[selection if isinstance(selection, slice) else rows],
            labels=None if self.labels is None else self.labels[rows],
            names=[self.names[row] for row in rows.tolist()],
            metadata=None if self.metadata is None else self.metadata.iloc[rows.numpy()].reset_index(drop=True),
            rows=None if self.rows is None else [self.rows[row] for row in rows.tolist()],
        )

    def content_hash(self) -> str:
        """A hash of the pixels and labels, in their order."""
        digest = hashlib.sha256(self.images.contiguous().numpy().data)
        digest.update(b"" if self.labels is None else self.labels.contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def detached(self) -> Self:
        """With pixels of its own. A slice is a view, and would be pickled with all that it was cut from."""
        return replace(self, images=self.images.clone(), warnings=[])

    def warned(self, warning: str) -> Self:
        return replace(self, warnings=[*self.warnings, warning])

    def describe_source(self) -> str:
        """Such as "pets, split valid", for summaries."""
        return (self.source or "memory") + (f", split {self.split}" if self.split else "")

    def result_fields(self, count: int | None = None) -> dict[str, Any]:
        """What a result says of these images, or of the first `count`."""
        return {"data_source": self.describe_source(), "data_count": len(self) if count is None else count}

    def describe_mapping(self) -> list[str]:
        """One line, or none if there is no mapping to show."""
        pairs = [
            f"{text} → {index}" + (f" ({self.classes[index]})" if self.classes and index < len(self.classes) else "")
            for text, index in self.mapping.items()
        ]
        more = f", and {len(pairs) - _PAIRS_SHOWN} more" if len(pairs) > _PAIRS_SHOWN else ""
        return [f"Labels: {', '.join(pairs[:_PAIRS_SHOWN])}{more}."] if pairs and self.labels is not None else []

    def __repr__(self) -> str:
        channels, height, width = self.images.shape[1:]
        labelled = "unlabelled" if self.labels is None else "labelled"
        count = f"{len(self):,}" + (f" of {self.source_count:,}" if (self.source_count or 0) > len(self) else "")
        first = f"ImageSet({count} {labelled} images, {channels}x{height}x{width}, from {self.describe_source()})"
        return "\n".join([first, *self.describe_mapping(), *(f"Warning: {warning}" for warning in self.warnings)])
