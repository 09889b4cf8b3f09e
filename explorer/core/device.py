"""The one place that chooses the device and its arithmetic."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from explorer.core.errors import InputError


def available_devices() -> list[str]:
    """The devices that this machine has, the fastest first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return [name for name, there in present.items() if there]


def choose_device(wanted: str | torch.device | None = None) -> torch.device:
    available = available_devices()
    if wanted is None:
        return torch.device(available[0])
    if str(wanted).partition(":")[0] not in available:
        raise InputError(f"This machine has no device {str(wanted)!r}. It has: {', '.join(available)}.")
    return torch.device(wanted)


def mixed_precision(device: torch.device) -> torch.dtype:
    """What training passes compute in, unless told. Many CPUs only emulate 16 bits, at a fraction of the speed."""
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


_TF32_SWITCHES = threading.RLock()


@contextmanager
def _without_tf32() -> Iterator[None]:
    # The switches belong to the process, so threads take turns.
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    with _TF32_SWITCHES:
        before = convolutions.fp32_precision, products.fp32_precision
        convolutions.fp32_precision = products.fp32_precision = "ieee"
        try:
            yield
        finally:
            convolutions.fp32_precision, products.fp32_precision = before


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No autocast and no TF32, whatever the caller has set: results are for the model as given."""
    tf32_off = _without_tf32() if device.type == "cuda" else nullcontext()
    with torch.autocast(device.type, enabled=False), tf32_off:
        yield
