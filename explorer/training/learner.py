"""One update, and one validation, of a network in training."""

import math
from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws
from explorer.core.errors import InputError
from explorer.core.pipeline import Pipeline
from explorer.core.progress import Progress
from explorer.data.image_set import ImageSet
from explorer.models.tokens import find_patch_tokens
from explorer.training.augment import augment
from explorer.training.losses import LOSSES, Batch, add_noise, perturb
from explorer.training.settings import TrainSettings


class Learner:
    """A network in training, with its data on the device and its optimiser."""

    def __init__(self, model: Classifier, training: ImageSet, settings: TrainSettings, draws: torch.Generator) -> None:
        assert training.labels is not None
        self.settings, self.draws, self.device = settings, draws, model.device
        self.images, self.labels = training.images.to(self.device), training.labels.to(self.device)
        self.flip = self.images.shape[1] == 3 if settings.flip is None else settings.flip
        # The user's own forward may call `view`, which channels-last breaks.
        self.layout = torch.channels_last if model.blueprint else torch.contiguous_format
        network = model.network.to(self.device, memory_format=self.layout).requires_grad_()  # type: ignore[call-overload]
        self.pipeline = Pipeline(network, model.spec.mean, model.spec.std)
        self.tokens = find_patch_tokens(network)
        if settings.token_drop and self.tokens is None:
            raise InputError("token_drop needs a vision transformer, such as architecture='small-vit'.")
        self.steps_per_epoch = max(1, len(training) // settings.batch_size)
        self.optimiser = _optimiser(network, settings.learning_rate, is_transformer=self.tokens is not None)
        total = settings.epochs * self.steps_per_epoch
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, lambda step: min((step + 1) / (0.2 * total), (total - step) / (0.8 * total), 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.settings.precision == "bfloat16"):
            return self.pipeline(images.contiguous(memory_format=self.layout))

    def update(self, rows: Tensor) -> Tensor:
        batch = Batch(augment(self.images[rows], self.draws, flip=self.flip), self.labels[rows], self.draws)
        self.pipeline.train()
        with torch.enable_grad(), global_draws(self.draws), self._dropping_tokens(batch.images):
            loss = LOSSES[self.settings.method](self.forward, batch, self.settings)
            self.optimiser.zero_grad()
            loss.backward()
        # A short run warms up in a few steps, and would diverge without the clip.
        nn.utils.clip_grad_norm_(self.pipeline.parameters(), 2.0)
        self.optimiser.step()
        self.schedule.step()
        return loss.detach()

    def _dropping_tokens(self, images: Tensor) -> Any:
        if self.tokens is None or not self.settings.token_drop:
            return nullcontext()
        patches = math.prod(self.tokens.grid(images.shape))
        dropped = int(patches * self.settings.token_drop * torch.rand((), generator=self.draws))
        shuffled = torch.rand(len(images), patches, generator=self.draws).argsort(1)
        return self.tokens.keeping(shuffled[:, dropped:].to(self.device))

    def validate(self, held_out: ImageSet, progress: Progress[Any]) -> Generator[Progress[Any], None, dict[str, float]]:
        """Accuracy on clean images, and under the threat that the method trains for."""
        assert held_out.labels is not None
        self.pipeline.eval()
        right: dict[str, float] = {}
        size = self.settings.batch_size
        for start in range(0, len(held_out), size):
            images, labels = held_out.images[start : start + size], held_out.labels[start : start + size]
            batch = Batch(images.to(self.device), labels.to(self.device), self.draws)
            shown = {"accuracy": batch.images}
            if self.settings.is_adversarial:
                shown["pgd_accuracy"] = perturb(self.forward, batch, self.settings, steps=10, stride=0.25)
            if self.settings.method == "gaussian":
                shown["noisy_accuracy"] = add_noise(batch, self.settings.sigma)
            with torch.no_grad():
                for name, each in shown.items():
                    right[name] = right.get(name, 0) + int((self.forward(each).argmax(1) == batch.labels).sum())
            yield progress
        return {name: count / len(held_out) for name, count in right.items()}


def _optimiser(network: nn.Module, rate: float | None, *, is_transformer: bool) -> torch.optim.Optimizer:
    parameters = list(network.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [each for each in parameters if each.ndim > 1]},
        {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
    ]
    if is_transformer:
        return torch.optim.AdamW(groups, 0.002 if rate is None else rate, betas=(0.9, 0.99), weight_decay=0.05)
    return torch.optim.SGD(groups, 0.2 if rate is None else rate, momentum=0.9, weight_decay=5e-4, nesterov=True)
