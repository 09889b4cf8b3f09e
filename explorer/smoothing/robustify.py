"""`robustify`: denoised smoothing for a classifier that can only be queried (Zhang et al., 2022)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Run
from explorer.core.result import Result
from explorer.core.scores import as_logits
from explorer.core.traits import are_probabilities
from explorer.data.load import ImageSource, is_in_memory, load_for_fitting
from explorer.models.checkpoints import DEFENCE_KIND, restore_defence
from explorer.models.load import ModelSource
from explorer.smoothing.black_box import BlackBox, as_classifier, is_model
from explorer.smoothing.denoising import DefenceTrainer
from explorer.smoothing.settings import RobustifySettings
from explorer.smoothing.zo_ae_ds import Task
from explorer.training.split import ready_to_learn

_QUERIES_AT_ONCE = 512


class RobustifyResult(Result):
    """A file holds only what was trained, never the black box."""

    kind = DEFENCE_KIND

    model: Classifier | None = None
    """The black box behind its defence, for `certify`. None in a reopened result: see `defend`."""
    history: list[dict[str, Any]]
    """For each epoch of each stage: its loss, its seconds, and the queries so far."""
    queries: int
    variant: str
    blueprint: dict[str, Any]
    weights: dict[str, Tensor]

    def defend(self, black_box: Any) -> Classifier:
        """The black box, or another like it, behind this defence."""
        return restore_defence(self.stored_fields(), as_classifier(black_box))

    def summary(self) -> list[str]:
        return [
            f"{self.variant} for {self.model_name}, at σ = {self.settings['sigma']:g}",
            f"{self.queries:,} queries; last {self.history[-1]['stage']} loss {self.history[-1]['loss']:.3g}",
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        return {name: [epoch[name] for epoch in self.history] for name in self.history[0]}

    def stored_fields(self) -> dict[str, Any]:
        return super().stored_fields() | {"model": None}


def run_robustify(
    black_box: ModelSource | Callable[[Any], Any],
    images: ImageSource,
    settings: RobustifySettings,
    *,
    device: str | None = None,
) -> Run[RobustifyResult]:
    """`certify` can then smooth the denoiser and the classifier together. The images need no labels."""
    model = as_classifier(black_box, device)
    fitted_to = model if is_model(black_box) and not is_in_memory(images) else None
    found = yield from ready_to_learn(load_for_fitting(images, fitted_to))
    pixels = found.images.to(model.device)
    identity = model.identity()
    task = classification_task(model, pixels.shape[1:], settings.query_budget, has_gradients=is_model(black_box))
    trainer = DefenceTrainer(task, pixels, settings, identity)
    yield from trainer.run()
    result = RobustifyResult(
        settings=settings.as_dict(),
        model_name=model.name,
        model_hash=model.weights_hash(),
        model_identity=identity,
        **found.result_fields(),
        fast_path=model.runner(pixels.shape[1:]).path if is_model(black_box) else "plain: the model is a function",
        history=trainer.history,
        queries=task.box.queries,
        variant=settings.variant,
        blueprint=trainer.defence.blueprint,
        weights={name: each.cpu() for name, each in trainer.defence.state_dict().items()},
    )
    result.model = result.defend(model)
    return result


def classification_task(model: Classifier, shape: torch.Size, budget: int | None, *, has_gradients: bool) -> Task:
    loss = partial(F.cross_entropy, reduction="none")
    if not has_gradients:
        # Not through the fast path, whose probes would be queries that nobody counts.
        box = BlackBox(lambda pixels: _as_logits(model.network(pixels), len(pixels)), budget)
        return Task(box, None, partial(torch.argmax, dim=1), loss, _QUERIES_AT_ONCE)
    runner = model.runner(shape)
    if runner.is_random:
        raise InputError("The model's output is random, which would swamp the differences that estimate gradients.")
    return Task(
        BlackBox(runner.logits, budget),
        runner,
        partial(torch.argmax, dim=1),
        loss,
        min(runner.chunk_size, 4 * runner.batch_size),
    )


def _as_logits(answers: Tensor, count: int) -> Tensor:
    scores = as_logits(answers, count)
    if scores.unique().tolist() == [0, 1]:
        raise InputError("The black box gives labels, not scores, so nearby queries would all get the same answer.")
    return scores.clamp_min(1e-37).log() if are_probabilities(scores) else scores
