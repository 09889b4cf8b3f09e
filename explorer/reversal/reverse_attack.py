"""The reverse attack (Mao et al., 2021).

An attack that fools the classifier also makes random views of the image disagree. So attack the attack: within a
small budget, descend the contrastive loss until the views agree again.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.draws import stream
from explorer.core.progress import Progress, Run
from explorer.core.runner import Runner
from explorer.models.contrastive_head import ContrastiveHead
from explorer.reversal.settings import ReverseSettings
from explorer.reversal.views import PAPER_VIEWS, draw_views, make_views
from explorer.threats.norms import ball

TEMPERATURE = 0.2
_REPORTING_VIEWS = 8


def contrastive_loss(anchors: Tensor, views: Tensor, bank: Tensor) -> Tensor:
    """InfoNCE for each image: each anchor should lie nearer to the image's other views than to other images.

    With `pos` an anchor's similarity to another view, and `neg` the log of the sum of exp(similarity) over the bank,
    both at the temperature, the loss of that pair is

        -log(exp(pos) / (exp(pos) + exp(neg))) = log(1 + exp(neg - pos)) = softplus(neg - pos)

    `views` are (N, V, D) unit vectors, and `anchors` the first few of them. The paper takes negatives from the batch.
    A fixed bank of clean embeddings lets a single image be reversed, and makes its result independent of its batch.
    """
    positives = anchors @ views.mT / TEMPERATURE
    negatives = (anchors @ bank.T / TEMPERATURE).logsumexp(2, keepdim=True)
    other_view = 1 - torch.eye(*positives.shape[1:], device=views.device)
    return (F.softplus(negatives - positives) * other_view).sum((1, 2)) / other_view.sum()


class Reversal(NamedTuple):
    path: list[Tensor]
    """The last points; with `replay`, the given images and the points after every step."""
    losses: Tensor
    """(N, steps): the loss before each step."""


class ReverseAttack:
    views = PAPER_VIEWS

    def __init__(self, runner: Runner, head: ContrastiveHead, settings: ReverseSettings) -> None:
        self.runner, self.head, self.settings = runner, head, settings
        self.style = self.views.suiting(digits=head.blueprint.get("digits", runner.shape[0] != 3))

    def reverse(self, given: Tensor, streams: Sequence[torch.Generator]) -> Run[Reversal]:
        """The paper's Algorithm 1: projected descent on the contrastive loss, with fresh views at each step."""
        settings, threat = self.settings, ball(self.settings.norm, self.settings.eps)
        x = threat.sample(given, streams) if settings.preset == "paper" else given
        path, losses = [given], list[Tensor]()
        for step in range(settings.steps):
            loss, gradient = self.step_gradient(x, draw_views(streams, settings.views))
            if settings.prior:
                # The Bayesian form: a Gaussian prior centred on the input adds prior * |r|².
                gradient.add_(x - given, alpha=2 * settings.prior)
            x = threat.project(given, threat.step(x, gradient, settings.step_size))
            path, losses = [*path, x] if settings.replay else [x], [*losses, loss]
            yield Progress(step + 1, settings.steps)
        return Reversal(path, torch.stack(losses, dim=1))

    def loss(self, x: Tensor, draws: Tensor) -> Tensor:
        """Over all ordered pairs of views. `draws` holds the random numbers for each view's crop, flip and colours."""
        views = self.embed_views(x, draws)
        return contrastive_loss(views, views, self.head.bank)

    def gradient(self, x: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient in x."""
        return self.runner.differentiate(lambda x, rows: (loss := self.loss(x, draws[rows]), loss), x, draws.shape[1])

    def step_gradient(self, x: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """What a step follows. In the paper it is the loss's true gradient; the anchored variant overrides it."""
        return self.gradient(x, draws)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.head(self.runner.features(pixels, self.head.blueprint.get("layer")))

    def embed_views(self, x: Tensor, draws: Tensor) -> Tensor:
        return self.embed(make_views(x, draws, self.style)).unflatten(0, draws.shape[:2])

    def without_gradient(self, compute: Callable[[Tensor, Tensor], Tensor], x: Tensor, draws: Tensor) -> Tensor:
        with torch.no_grad():
            return self.runner.in_batches(lambda rows: (compute(x[rows], draws[rows]),), len(x), draws.shape[1])[0]

    def reported_loss(self, x: Tensor) -> Tensor:
        """On the same fixed views for every image, none of which a reversal has seen, so that losses compare."""
        draws = draw_views([stream(0, "reporting views")], _REPORTING_VIEWS)
        return self.without_gradient(self.loss, x, draws.expand(len(x), -1, -1))
