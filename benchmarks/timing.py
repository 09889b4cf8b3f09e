"""Timing that is fair to peers: each at its best batch size, and all in turn, so that drift hits all alike."""

import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier
from explorer.core.pipeline import private_copy
from explorer.data.image_set import ImageSet


class Normalise(nn.Module):
    """torchvision's `Normalize` uploads and checks its numbers on every call, which would hold a peer back on a GPU."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def for_art(network: nn.Module, images: ImageSet, kind: type, **options: Any) -> Any:
    first = images.images[:1].to(device_of(network))
    device = "cpu" if first.is_cpu else "gpu"
    shape, class_count = tuple(first.shape[1:]), network(first).shape[1]
    return kind(network, nn.CrossEntropyLoss(), shape, class_count, device_type=device, **options)


def as_a_peer_gets_it(model: Classifier) -> nn.Module:
    """The ordinary module, with its normalisation in front."""
    return (
        nn.Sequential(Normalise(model.spec.mean, model.spec.std), private_copy(model.network)).eval().to(model.device)
    )


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, answer


def best_batch_size(trial: Callable[[int], Any], sizes: Iterable[int]) -> int:
    return min(sizes, key=lambda size: min(timed(lambda: trial(size))[0] for _ in range(2)))


def race(runs: dict[str, Callable[[], Any]], rounds: int) -> dict[str, tuple[float, Any]]:
    """Each run's median time, and its answer."""
    results = [{name: timed(run) for name, run in runs.items()} for _ in range(rounds)]
    return {name: (median(each[name][0] for each in results), results[0][name][1]) for name in runs}
