"""The pictures of a large set, decoded each time that they are asked for."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from explorer.core.classifier import InputSpec
from explorer.core.lazy import Block, LazyTensor, Source, as_lazy
from explorer.data.darkness import darkness
from explorer.data.decoding import Entry, decoded
from explorer.data.pixels import fit
from explorer.data.reading import Reading


@dataclass(eq=False)
class Pictures(Source):
    entries: list[Entry]
    reading: Reading
    shape: tuple[int, ...]
    are_mixed: bool = False
    """They are known to differ in size, and the set says so."""
    sizes: list[int] = field(default_factory=list)
    """Of the files, as the process that listed them saw them."""
    may_fail = True

    def read(self, rows: list[int]) -> Block:
        # NumPy does the copying, as each of torch's operators would wake a team of threads beside the model's.
        values, is_read = np.empty((len(rows), *self.shape), np.float32), np.zeros(len(rows), bool)
        warnings, common = list[str](), InputSpec(self.shape[0], self.shape[1:])
        for place, entry, pixels in decoded(enumerate(self.entries[row] for row in rows), self.reading, warnings):
            is_odd = pixels.shape[1:] != self.shape[1:] and not self.are_mixed
            if is_odd or len(pixels) > (self.reading.spec.channels or self.shape[0]):
                shape = "x".join(map(str, self.shape))
                warnings.append(f"{entry.name} was fitted to the first images' {shape}. model= fits them to a model.")
            values[place], is_read[place] = fit(pixels[None], common)[0].numpy(), True
        values = values if is_read.all() else values[is_read]
        names = [self.entries[row].name for row, read in zip(rows, is_read, strict=True) if read]
        return Block(torch.from_numpy(values), torch.from_numpy(is_read), warnings + darkness(values, names))

    def digest(self, rows: list[int]) -> bytes:
        found = hashlib.sha256(repr((self.reading.spec, self.shape)).encode())
        for entry in (self.entries[row] for row in rows):
            found.update(repr((entry.page, entry.is_prepared)).encode())
            with suppress(OSError), entry.content.open("rb") as file:
                found.update(hashlib.file_digest(file, "sha256").digest())
        return found.digest()

    def portable(self, rows: list[int]) -> Source:
        """By their paths; those that were unpacked here go as their encoded bytes."""
        entries, reading = [self.entries[row] for row in rows], replace(self.reading, scratch=None)
        if self.reading.scratch is not None:
            encoded = [each._replace(content=each.content.read_bytes()) for each in entries]
            return replace(self, entries=encoded, reading=reading)
        return replace(self, entries=entries, reading=reading, sizes=_sizes(entries))

    def is_reachable(self) -> bool:
        return not self.sizes or _sizes(self.entries) == self.sizes


def _sizes(entries: list[Entry]) -> list[int]:
    paths: list[Path] = [each.content for each in entries]
    return [each.stat().st_size if each.is_file() else -1 for each in paths]


@dataclass(eq=False)
class _Fitted(Source):
    inner: Source
    spec: InputSpec
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self.may_fail = self.inner.may_fail

    def read(self, rows: list[int]) -> Block:
        block = self.inner.read(rows)
        return replace(block, pixels=fit(block.pixels, self.spec) if len(block.pixels) else torch.empty(0, *self.shape))

    def digest(self, rows: list[int]) -> bytes | None:
        return (found := self.inner.digest(rows)) and found + repr(self.spec).encode()


def fit_lazily(pixels: Tensor, spec: InputSpec) -> Tensor:
    """As `fit`, which for rows that are still in their files is put off until they are read."""
    shape = (spec.channels or pixels.shape[1], *(spec.size or pixels.shape[2:]))
    if (lazy := as_lazy(pixels)) is None or shape == pixels.shape[1:]:
        return fit(pixels, spec)
    return LazyTensor(_Fitted(lazy.source, spec, shape), lazy.rows)
