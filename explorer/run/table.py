"""Collecting what the chunks of a walk have found: numbers in memory, and large pixels on disk."""

import logging
import shutil

import torch
from torch import Tensor

from explorer.core.assets import scratch_folder
from explorer.core.errors import InputError
from explorer.core.lazy import as_lazy, describe_bytes, is_large
from explorer.core.pixel_file import PixelFile, packed
from explorer.run.checkpoint import Slot

Columns = dict[str, Tensor]
"""Tensors with a row for each image."""

_log = logging.getLogger("explorer")


class Table:
    def __init__(self, total: int, slot: Slot, *, offers_numbers_only: bool) -> None:
        self.total, self.count, self._slot = total, 0, slot
        self._advice = " numbers_only=True keeps none." * offers_numbers_only
        self._columns: dict[str, Tensor | PixelFile] = {}

    def add(self, found: Columns) -> None:
        """The next rows: those of a chunk, or all that a checkpoint had kept."""
        if not self._columns:
            self._check_room({name: each for name, each in found.items() if self._goes_to_disk(each)})
        for name, part in found.items():
            if name not in self._columns:
                self._columns[name] = self._new_column(name, part)
            if isinstance(column := self._columns[name], Tensor):
                column[self.count : self.count + len(part)] = part
            elif len(column.spans) == self.count:
                column.append(part)
        self.count += len(found["labels"])

    def first(self, count: int) -> Columns:
        columns = self._columns.items()
        return {name: each[:count] if isinstance(each, Tensor) else each.first(count) for name, each in columns}

    def _goes_to_disk(self, part: Tensor) -> bool:
        return part.ndim > 2 and part.dtype == torch.float32 and is_large((self.total, *part.shape[1:]))

    def _new_column(self, name: str, part: Tensor) -> Tensor | PixelFile:
        if not self._goes_to_disk(part):
            return torch.empty(self.total, *part.shape[1:], dtype=part.dtype)
        lazy = as_lazy(part)
        kept = lazy.source.spans if lazy is not None and isinstance(lazy.source, PixelFile) else []
        return PixelFile.to_append(tuple(part.shape[1:]), self._slot.pixel_path(name), [*kept])

    def _check_room(self, pixels: Columns) -> None:
        if not pixels:
            return
        left = self.total - len(next(iter(pixels.values())))
        # Unchanged pictures take a quarter of the room, so the first rows are the guide.
        each_image = sum(max(packed(row.cpu().numpy()).nbytes for row in part[:32]) for part in pixels.values())
        path = self._slot.pixel_path("")
        folder = scratch_folder() if path is None else next(each for each in path.absolute().parents if each.exists())
        needed, free = each_image * left, shutil.disk_usage(folder).free
        about = f"The result's pixels need about {describe_bytes(needed)} of disk in {folder}"
        if needed > free:
            raise InputError(f"{about}, and {describe_bytes(free)} is free.{self._advice or ' Take fewer images.'}")
        if left:
            _log.warning("%s, and as much again where it is saved.%s", about, self._advice)
