"""`search`: the anti-bandit rule, fed by a weight-sharing network."""

import os
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch

from explorer.core.device import choose_device
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, finish
from explorer.data.load import load_for_fitting
from explorer.models.operations import OPERATIONS
from explorer.nas.bandit import AntiBandit
from explorer.nas.result import SearchResult
from explorer.nas.settings import SearchSettings
from explorer.nas.trials import Trials


def search(images_or_table: Any = "mnist-sample", *, device: str | None = None, **options: Any) -> SearchResult:
    """Search for an architecture that is accurate under attack.

    Args:
        images_or_table: Labelled images, as for `load_images`. Of a source with splits, the train split.
        options: The fields of `SearchSettings`, such as `seed`, `rounds` and `exploration`.
    """
    return finish(run_search(images_or_table, SearchSettings.of(**options), device), "Searching")


def run_search(source: Any, settings: SearchSettings, device: str | None = None) -> Run[SearchResult]:
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith(".csv"):
        raise InputError("search needs labelled images: it cannot read a table of accuracies.")
    images = load_for_fitting(source)
    trials = Trials(images, settings, choose_device(device))
    edges, operations = trials.network.edge_names, list(OPERATIONS)
    bandit = AntiBandit(len(edges), len(operations), settings)
    total = bandit.total_evaluations
    history: list[dict[str, Any]] = []
    bounds: list[Any] = []

    def named(choice: list[int]) -> dict[str, str]:
        return {edge: operations[index] for edge, index in zip(edges, choice, strict=False)}

    def result(count: int, leaders: list[int]) -> SearchResult:
        lower, upper = torch.from_numpy(np.array(bounds[:count], dtype=np.float32)).unbind(1)
        return SearchResult(
            settings={
                **asdict(settings),
                "eps": trials.attack.eps,
                "validation_count": len(trials.validation),
            },
            warnings=list(images.warnings),
            architecture=named(leaders),
            operations=operations,
            history=history[:count],
            lower=lower,
            upper=upper,
            total_evaluations=total,
        )

    # Without a warm-up, early rewards say when an operation was tried, and not how good it is.
    batches_each = settings.updates + len(trials.validation) / settings.batch_size / 2
    batches = settings.warmup + total * batches_each
    for done in range(settings.warmup):
        trials.update(trials.random_path())
        yield Progress(done, batches)
    for done in range(total):
        progress = Progress(
            settings.warmup + done * batches_each,
            batches,
            partial(result, done, bandit.leaders()) if done else None,
        )
        choice = bandit.sample()
        reward = yield from trials.reward(choice, progress)
        bandit.update(choice, reward)
        bounds.append(bandit.bounds())
        history.append({"architecture": named(choice), "reward": reward, "pruned": named(bandit.prune_if_due())})
    return result(total, bandit.leaders())
