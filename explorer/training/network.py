"""A network in training, as a loss sees it."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.device import mixed_precision
from explorer.core.errors import InputError
from explorer.core.hooks import forward_hook
from explorer.models.tokens import find_patch_tokens
from explorer.training.settings import TrainSettings


class TrainingNetwork:
    """Runs the network in the layout and precision of the run, and on the patches kept for this batch."""

    def __init__(self, model: Classifier, shape: torch.Size, settings: TrainSettings) -> None:
        self.device = model.device
        self.precision = getattr(torch, settings.precision) if settings.precision else mixed_precision(self.device)
        runner = model.but().runner(shape)
        # The user's own forward may call `view`, which channels-last breaks. The fast path has tried it.
        self.layout = torch.contiguous_format if runner.fast is runner.plain else torch.channels_last
        network = model.network.to(self.device, memory_format=self.layout).requires_grad_()  # type: ignore[call-overload]
        self.pipeline = model.pipeline()
        # Training needs whole batches, and an ensemble learns from the probabilities that it returns.
        self.handling = replace(runner.plain.handling, singly=False)
        self.pipeline.ending, self.pipeline.place = runner.plain.ending, runner.plain.place
        if (ending := runner.plain.ending) and len(ending.weights) > 1 and ending.are_probabilities:
            self.pipeline.ending = replace(ending, layout=None)
        self.tokens = find_patch_tokens(network)
        if settings.token_drop and self.tokens is None:
            raise InputError("token_drop needs a vision transformer, such as architecture='small-vit'.")
        self.feature_reader = runner.survey.last_linear if settings.pair == "features" else None
        if settings.pair == "features" and self.feature_reader is None:
            raise InputError("Features are read from a final nn.Linear layer, and this model has none.")
        self._kept_patches: Tensor | None = None

    def __call__(self, images: Tensor) -> Tensor:
        # The attack needs the true gradient, but a part that the network freezes with `no_grad` must not learn.
        self.pipeline.handling = self.handling if images.requires_grad else replace(self.handling, switches_off=False)
        dropping: AbstractContextManager[None] = nullcontext()
        if self.tokens is not None and self._kept_patches is not None:
            # Copies of one image, clean and attacked, lose the same patches.
            dropping = self.tokens.keeping(self._kept_patches.repeat(len(images) // len(self._kept_patches), 1))
        with dropping, torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32):
            return self.pipeline(images.contiguous(memory_format=self.layout))

    def with_paired(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and what a pairing term acts on: the logits again, or the last layer's input."""
        if self.feature_reader is None:
            logits = self(images)
            return logits, logits
        received: list[Tensor] = []
        with forward_hook(self.pipeline.get_submodule(self.feature_reader), lambda given, _: received.append(given)):
            return self(images), self.pipeline.gathered(received, len(images)).flatten(1).float()

    @contextmanager
    def as_deployed(self) -> Iterator[None]:
        """Eval mode, in which an attack meets no dropout and leaves BatchNorm's statistics alone."""
        was_training = self.pipeline.training
        self.pipeline.eval()
        try:
            yield
        finally:
            self.pipeline.train(was_training)

    @contextmanager
    def dropping_patches(self, shape: torch.Size, up_to: float, draws: torch.Generator) -> Iterator[None]:
        if self.tokens is not None and up_to:
            patches = math.prod(self.tokens.grid(shape))
            dropped = int(patches * up_to * torch.rand((), generator=draws))
            self._kept_patches = torch.rand(shape[0], patches, generator=draws).argsort(1)[:, dropped:].to(self.device)
        try:
            yield
        finally:
            self._kept_patches = None
