"""Random numbers for a whole batch at once, in which each row's depend on its own key alone.

They are hashes of the key and a counter (SplitMix64; Steele, Lea and Flood, 2014), so they are the same on every
device, and cost a GPU a few kernels where a generator for each image would cost the host a loop and an upload.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

# The algorithm's constants, as the signed integers that torch has. Products wrap around.
_GAMMA, _FIRST, _SECOND = (each - 2**64 for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_FLOAT32_BITS = 24


@dataclass(frozen=True)
class RowDraws:
    """Asking twice gives the same numbers. `fork` gives others."""

    keys: Tensor

    @classmethod
    def of_images(cls, images: Tensor, seed: int) -> Self:
        """Keyed by each image's pixels, and not by its place in the batch."""
        bits = images.flatten(1).contiguous().view(torch.int32)
        weights = _mixed(_counter(bits.shape[1], images.device)) | 1
        return cls((bits * weights).sum(1)).fork(f"seed {seed}")

    @classmethod
    def of_streams(cls, streams: Sequence[torch.Generator], device: torch.device) -> Self:
        return cls(torch.stack([torch.randint(2**62, (), generator=each) for each in streams]).to(device))

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.keys[rows])

    def fork(self, purpose: str | Tensor) -> Self:
        """Independent draws for a purpose, which may be a whole number for each row."""
        if isinstance(purpose, str):
            return type(self)(_mixed(self.keys + int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:7])))
        return type(self)(_mixed(self.keys + purpose * _SECOND))

    def uniform(self, *shape: int) -> Tensor:
        """(rows, *shape) numbers from 0 up to 1."""
        count = math.prod(shape)
        words = _mixed(self.keys[:, None] + _counter((count + 1) // 2, self.keys.device)).view(torch.int32)
        return ((words[:, :count] & 2**_FLOAT32_BITS - 1) * 2.0**-_FLOAT32_BITS).view(len(self.keys), *shape)

    def normal(self, *shape: int) -> Tensor:
        """Cut off beyond 5.4 standard deviations, which does for a direction, and not for a certificate."""
        return self.uniform(*shape).mul_(2).sub_(1 - 2.0**-_FLOAT32_BITS).erfinv_().mul_(math.sqrt(2))


def _counter(count: int, device: torch.device) -> Tensor:
    return torch.arange(1, count + 1, device=device) * _GAMMA


def _mixed(words: Tensor) -> Tensor:
    for shift, factor in ((30, _FIRST), (27, _SECOND), (31, None)):
        # The mask clears the copies of the sign that a shift of a signed integer brings in.
        words = (words >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(words)
        words = words if factor is None else words.mul_(factor)
    return words
