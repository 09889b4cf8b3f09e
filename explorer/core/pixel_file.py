"""Rows of pixels in a file. A row that came from 8-bit pictures takes a byte a value, and any other a float32."""

import math
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.core.assets import scratch_folder
from explorer.core.errors import InputError, OutOfSpace
from explorer.core.lazy import Block, LazyTensor, Source


class PixelFile(Source):
    """It holds its file open, and so goes on reading one that is deleted or replaced."""

    def __init__(self, file: Any, shape: tuple[int, ...], spans: list[list[int]], path: Path | None = None) -> None:
        self.shape, self.spans = shape, spans
        """For each row, where it starts and how many bytes it has."""
        self.path = path
        """Set for a file beside a checkpoint, which names it and does not copy it."""
        self._file, self._lock = file, threading.Lock()
        weakref.finalize(self, file.close)

    @classmethod
    def to_append(cls, shape: tuple[int, ...], path: Path | None, spans: list[list[int]]) -> "PixelFile":
        """Without a path, a file that has no name, and so is gone however the process ends."""
        try:
            if path is None:
                return cls(tempfile.TemporaryFile(buffering=0, dir=scratch_folder()), shape, [])
            path.parent.mkdir(parents=True, exist_ok=True)
            if not spans:
                # A result may still be reading an earlier file of this name.
                path.unlink(missing_ok=True)
            return cls(path.open("r+b" if spans else "w+b", buffering=0), shape, spans, path)
        except OSError as error:
            raise InputError(f"Could not keep pixels in {path or scratch_folder()}: {error.strerror}.") from error

    def append(self, pixels: Tensor) -> None:
        for row in pixels.detach().cpu().contiguous().numpy():
            data, start = packed(row).data.cast("B"), sum(self.spans[-1]) if self.spans else 0
            try:
                with self._lock:
                    self._file.seek(start)
                    written = 0
                    while written < len(data):
                        written += self._file.write(data[written:])
            except OSError as error:
                raise OutOfSpace(f"Could not write to {self.path or scratch_folder()}: {error.strerror}.") from error
            self.spans.append([start, len(data)])

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def raw(self, row: int) -> bytes:
        start, size = self.spans[row]
        with self._lock:
            self._file.seek(start)
            data = self._file.read(size)
        if len(data) != size:
            raise InputError(f"{self._file.name} is cut off.")
        return data

    def read(self, rows: list[int]) -> Block:
        values = np.empty((len(rows), count := math.prod(self.shape)), np.float32)
        for place, data in enumerate(map(self.raw, rows)):
            values[place] = (
                _from_bytes(np.frombuffer(data, np.uint8)) if len(data) == count else np.frombuffer(data, "<f4")
            )
        return Block(torch.from_numpy(values.reshape(-1, *self.shape)), torch.from_numpy(np.ones(len(rows), bool)))

    def first(self, count: int) -> LazyTensor:
        return LazyTensor(self, torch.arange(count))


def packed(row: np.ndarray) -> np.ndarray:
    """As bytes, if they give back the very same floats."""
    with np.errstate(invalid="ignore"):
        levels = np.rint(row * 255).astype(np.uint8)
    return levels if np.array_equal(_from_bytes(levels), row) else row


def _from_bytes(levels: np.ndarray) -> np.ndarray:
    return levels / np.float32(255)
