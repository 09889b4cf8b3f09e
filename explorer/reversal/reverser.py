"""A classifier with its head: the consistency loss of any pixels, and the descent that lowers it."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from explorer.core.ball import Ball
from explorer.core.classifier import Classifier
from explorer.core.descent import Position, descend, fixed_steps
from explorer.core.draws import stream
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.runner import Runner, input_gradient
from explorer.models.contrastive_head import ContrastiveHead
from explorer.reversal.consistency import consistency_loss
from explorer.reversal.settings import ReverseSettings
from explorer.reversal.views import MILD_VIEWS, PAPER_VIEWS, draw_views, make_views

_REPORTING_VIEWS = 8


def head_of(model: Classifier, weights_hash: str) -> ContrastiveHead:
    head, fix = model.head, "Fit one with model = fit_reverser(model, clean_images)."
    if not isinstance(head, ContrastiveHead):
        raise InputError(f"{model.name} has no contrastive head. {fix}")
    if head.blueprint["model_hash"] != weights_hash:
        raise InputError(f"The contrastive head was fitted to other weights or another normalisation. {fix}")
    return head


class Reverser:
    def __init__(self, model: Classifier, runner: Runner, settings: ReverseSettings) -> None:
        self.runner, self.settings = runner, settings
        self.head = private_copy(head_of(model, runner.weights_hash)).eval().requires_grad_(False).to(runner.device)
        digits = self.head.blueprint.get("digits", runner.shape[0] != 3)
        self.style = (MILD_VIEWS if settings.anchored else PAPER_VIEWS).suiting(digits=digits)

    def _embed(self, pixels: Tensor) -> Tensor:
        return self.head(self.runner.features(pixels, self.head.blueprint.get("layer")))

    def _embed_views(self, points: Tensor, draws: Tensor) -> Tensor:
        return self._embed(make_views(points, draws, self.style)).unflatten(0, draws.shape[:2])

    def _loss(self, points: Tensor, draws: Tensor, targets: Tensor | None = None) -> Tensor:
        """If anchored, the first view is the image itself, and `targets` may stand in for the others."""
        if not self.settings.anchored:
            return consistency_loss(self._embed_views(points, draws), self.head.bank)
        others = self._embed_views(points, draws[:, 1:]) if targets is None else targets
        return consistency_loss(torch.cat([self._embed(points)[:, None], others], dim=1), self.head.bank, anchored=True)

    def _without_gradient(self, compute: Callable[[Tensor, Tensor], Tensor], points: Tensor, draws: Tensor) -> Tensor:
        with torch.no_grad():
            return self.runner.in_batches(
                lambda rows: (compute(points[rows], draws[rows]),), len(points), draws.shape[1]
            )[0]

    def loss(self, points: Tensor) -> Tensor:
        """On the same fixed views for every image, none of which a reversal has seen, so that losses compare."""
        draws = draw_views([stream(0, "reporting views")], _REPORTING_VIEWS)
        return self._without_gradient(self._loss, points, draws.expand(len(points), -1, -1))

    def gradient(self, points: Tensor, draws: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The loss on the views that `draws` decide, and its gradient in the pixels."""

        def differentiate(rows: slice) -> tuple[Tensor, Tensor]:
            with torch.enable_grad():
                batch = points[rows].detach().requires_grad_()
                loss = self._loss(batch, draws[rows], None if targets is None else targets[rows])
                return loss.detach(), input_gradient(loss, batch)

        loss, gradient = self.runner.in_batches(differentiate, len(points), draws.shape[1] if targets is None else 1)
        return loss, gradient

    def descend(self, images: Tensor, streams: Sequence[torch.Generator]) -> Iterator[tuple[Tensor, Tensor]]:
        """After each step: the points, and the loss that the step set out from."""
        settings = self.settings
        assert settings.eps is not None and settings.steps is not None
        ball = Ball(settings.norm, settings.eps)
        losses: list[Tensor] = []

        def objective(position: Position) -> Tensor:
            points, draws = position.points, draw_views(streams, settings.views)
            # Anchored views are held still. Their gradient would teach them the attack, which they mostly escape.
            targets = self._without_gradient(self._embed_views, points, draws[:, 1:]) if settings.anchored else None
            loss, gradient = self.gradient(points, draws, targets)
            losses.append(loss)
            # The Bayesian form: a Gaussian prior centred on the input adds prior * |r|^2.
            return gradient.add_(points - images, alpha=2 * settings.prior) if settings.prior else gradient

        start = Position.of_all(ball.sample(images, streams) if settings.preset == "paper" else images)
        for position in descend(
            objective, ball, images, start, steps=settings.steps, rule=fixed_steps(settings.step_size)
        ):
            yield position.points, losses[-1]
