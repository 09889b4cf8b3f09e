"""The reward of an architecture: train its path a little, then measure it under attack."""

from collections.abc import Generator
from functools import partial
from typing import TypeVar

import torch
from torch.nn import functional as F

from explorer.core.draws import global_draws, stream
from explorer.core.options import usual_budget
from explorer.data.image_set import ImageSet
from explorer.models.operations import OPERATIONS
from explorer.nas.settings import SearchSettings
from explorer.nas.supernet import Supernet
from explorer.training.inner_attack import Batch, perturb
from explorer.training.settings import TrainSettings
from explorer.training.split import class_count_of, split_off_validation

P = TypeVar("P")


class Trials:
    def __init__(self, images: ImageSet, settings: SearchSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.draws = stream(settings.seed, "search")
        held_out = min(settings.validation_count, len(images) // 2)
        self.training, self.validation = split_off_validation(images, held_out, self.draws)
        channels = images.images.shape[1]
        usual_eps = usual_budget("linf", channels)
        self.attack = TrainSettings(method="fast", eps=usual_eps if settings.eps is None else settings.eps)
        with global_draws(self.draws):
            self.network = Supernet(
                channels,
                class_count_of(images),
                cells=settings.cells,
                nodes=settings.nodes,
                channels=settings.channels,
            )
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = torch.optim.SGD(self.network.parameters(), 0.025, momentum=0.9, weight_decay=3e-4)

    def update(self, choice: list[int]) -> None:
        """One batch of single-step adversarial training, for the operations on this path."""
        rows = torch.randperm(len(self.training), generator=self.draws)[: self.settings.batch_size]
        # Operations off the path get no gradient, so neither momentum nor decay moves them.
        self.optimiser.zero_grad()
        forward, batch = partial(self.network, choice=choice), self._batch(self.training[rows])
        with torch.enable_grad():
            F.cross_entropy(forward(perturb(forward, batch, self.attack)), batch.labels).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
        self.optimiser.step()

    def random_path(self) -> list[int]:
        return torch.randint(len(OPERATIONS), (len(self.network.edge_names),), generator=self.draws).tolist()

    def reward(self, choice: list[int], progress: P) -> Generator[P, None, float]:
        """Yields `progress` after every batch, and returns the validation accuracy under a single-step attack."""
        for _ in range(self.settings.updates):
            self.update(choice)
            yield progress
        forward = partial(self.network, choice=choice)
        right = 0
        for rows in torch.arange(len(self.validation)).tensor_split(max(1, len(self.validation) // 64)):
            batch = self._batch(self.validation[rows])
            attacked = perturb(forward, batch, self.attack)
            with torch.no_grad():
                right += int((forward(attacked).argmax(1) == batch.labels).sum())
            yield progress
        return right / len(self.validation)

    def _batch(self, images: ImageSet) -> Batch:
        assert images.labels is not None
        return Batch(images.images.to(self.device), images.labels.to(self.device), self.draws)
