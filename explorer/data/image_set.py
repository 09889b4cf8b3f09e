"""A set of images with their labels and names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.lazy import as_lazy, digest, read_ahead, select
from explorer.core.progress import Progress, Run, outcome

if TYPE_CHECKING:
    import pandas as pd

_PAIRS_SHOWN, _MOST_WARNINGS, _CHECKED_AT_ONCE = 10, 20, 32


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImageSet:
    images: Tensor
    """float32, (N, C, H, W), in [0, 1], on the CPU. Those of a large set are read when they are asked for."""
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
    is_checked: bool = False
    """For a set that is read on demand: all of its files have been read once, and none is damaged."""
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
            images=select(self.images, selection if isinstance(selection, slice) else rows),
            labels=None if self.labels is None else self.labels[rows],
            names=[self.names[row] for row in rows.tolist()],
            metadata=None if self.metadata is None else self.metadata.iloc[rows.numpy()].reset_index(drop=True),
            rows=None if self.rows is None else [self.rows[row] for row in rows.tolist()],
        )

    def content_hash(self) -> str:
        """A hash of the pixels and labels, in their order."""
        labels = b"" if self.labels is None else digest(self.labels)
        return hashlib.sha256(digest(self.images) + labels).hexdigest()[:16]

    def readable(self) -> Self:
        """Without its damaged files. A large set finds those only by reading, which this does."""
        return outcome(self.check_files())

    def check_files(self, *, hold: bool = False) -> Run[Self]:
        """`readable`, as a run. With `hold`, the pixels that it reads stay in memory."""
        if (lazy := as_lazy(self.images)) is None or not (hold or (lazy.source.may_fail and not self.is_checked)):
            return self
        is_read, found, parts = list[Tensor](), list[str](), torch.arange(len(self)).split(_CHECKED_AT_ONCE)
        held, count = torch.empty(lazy.shape if hold else 0), 0
        for block in read_ahead(lazy, parts):
            is_read.append(block.is_read)
            found += block.warnings
            if hold:
                held[count : (count := count + len(block.pixels))] = block.pixels
            yield Progress(len(is_read), len(parts))
        if not (kept := torch.cat(is_read)).any():
            raise InputError(found[0])
        warnings = [*self.warnings, *([] if self.is_checked else shortened(found))]
        checked = replace(self[kept], is_checked=True, warnings=warnings)
        return replace(checked, images=held[:count]) if hold else checked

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


def shortened(warnings: list[str]) -> list[str]:
    """A large set could have one for each of thousands of files."""
    more = len(warnings) - _MOST_WARNINGS
    return warnings[:_MOST_WARNINGS] + [f"And {more:,} more warnings about single files."] * (more > 0)
