"""Timing that is fair to peers: each at its best batch size, and all in turn, so that drift hits all alike."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

from torch import nn
from torchvision.transforms import Normalize

from explorer.core.classifier import Classifier
from explorer.core.pipeline import private_copy


def as_a_peer_gets_it(model: Classifier) -> nn.Module:
    """The ordinary module, with its normalisation in front."""
    return nn.Sequential(Normalize(model.spec.mean, model.spec.std), private_copy(model.network)).eval()


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = run()
    return time.perf_counter() - start, answer


def best_batch_size(trial: Callable[[int], Any], sizes: Iterable[int]) -> int:
    return min(sizes, key=lambda size: min(timed(lambda: trial(size))[0] for _ in range(2)))


def race(runs: dict[str, Callable[[], Any]], rounds: int) -> dict[str, tuple[float, Any]]:
    """Each run's median time, and its answer."""
    results = [{name: timed(run) for name, run in runs.items()} for _ in range(rounds)]
    return {name: (median(each[name][0] for each in results), results[0][name][1]) for name in runs}
