"""Checksums of a tensor's bytes, made on its own device, so that a GPU's weights need not come to the host."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from explorer.core.draws import stream

_ROW = 1 << 15
# What a CPU's cache holds, or what keeps a GPU busy.
_ROWS_AT_ONCE = {"cpu": 1, "cuda": 256}


def checksums(tensors: Sequence[Tensor]) -> bytes:
    """The same on every device. Any given change to dense tensors goes unnoticed with a chance of 2**-33 at most."""
    sums = [each for tensor in tensors for each in _row_sums(tensor)]
    # Joined where they lie, as each transfer would wait for the device.
    return torch.cat([each.to(sums[0].device) for each in sums]).cpu().numpy().tobytes() if sums else b""


def _row_sums(tensor: Tensor) -> list[Tensor]:
    """Each 32-bit word times a random 64-bit key, summed. Words of 64 bits would let two changed signs cancel."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    tensor = (tensor if tensor.is_cuda else tensor.cpu()).flatten()
    if not len(tensor):
        return []
    raw = (tensor if tensor.stride(0) == 1 else tensor.clone(memory_format=torch.contiguous_format)).view(torch.uint8)
    if len(raw) % 4 or raw.storage_offset() % 4:
        raw = torch.cat([raw, raw.new_zeros(-len(raw) % 4)])
    words, keys = raw.view(torch.int32), _keys(raw.device)
    whole = len(words) - len(words) % _ROW
    parts = list(words[:whole].view(-1, _ROW).split(_ROWS_AT_ONCE[raw.device.type])) if whole else []
    parts += [words[None, whole:]] if whole < len(words) else []
    return [each.long().mul_(keys[: each.shape[1]]).sum(1) for each in parts]


@cache
def _keys(device: torch.device) -> Tensor:
    keys = torch.empty(_ROW, dtype=torch.long, device="cpu")
    return keys.random_(-(2**63), None, generator=stream(0, "checksums")).to(device)
