"""Random draws that depend on the seed and one image alone, and leave the global state as it was."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


def stream(seed: int, purpose: str, content: bytes = b"", device: torch.device | str = "cpu") -> torch.Generator:
    """A generator of its own for each purpose, so that adding a draw in one place shifts no other."""
    digest = hashlib.sha256(f"{seed}:{purpose}:".encode() + content).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:7]))


def image_streams(images: Tensor, seed: int, purpose: str, device: torch.device | str = "cpu") -> list[torch.Generator]:
    """One generator for each image, keyed by its pixels and not by its place in the batch."""
    return [stream(seed, purpose, pixels.tobytes(), device) for pixels in images.cpu().numpy()]


@contextmanager
def global_state_kept() -> Iterator[None]:
    """Restore the global generators of torch, NumPy and Python afterwards. Asking for CUDA's would start CUDA."""
    started = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    of_numpy, of_python = np.random.get_state(legacy=False), random.getstate()
    try:
        with torch.random.fork_rng(devices=started):
            yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)


@contextmanager
def global_draws(source: torch.Generator) -> Iterator[None]:
    """Feed layers that only know the global generator, such as initialisers and dropout, from `source`."""
    seed = int(torch.randint(2**31, (), generator=source))
    with global_state_kept():
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)
        yield
