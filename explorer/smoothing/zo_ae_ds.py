"""ZO-AE-DS (Zhang et al., 2022): denoised smoothing for a model that can only be queried.

    noisy image → denoiser → encoder → z → decoder → black box

The denoiser and the encoder learn to make the black box f answer a noisy image as it does the clean one. For a
classifier, that is the stability loss

    cross_entropy(f(decoder(z)), argmax f(x)),   where z = encoder(denoiser(x + noise))

and for a model that returns images, the squared error between f(decoder(z)) and f(x). No gradient comes back through
the black box, so it is estimated from queries, in the latent z, which has few dimensions. Without the autoencoder z
is the image itself, and this is ZO-DS.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from explorer.core.device import full_precision
from explorer.core.progress import Progress, Run
from explorer.models.denoisers import Defence
from explorer.smoothing.black_box import BlackBox
from explorer.smoothing.estimators import estimates, queries_an_image
from explorer.smoothing.settings import EstimatorSettings


@dataclass(frozen=True)
class Task:
    """A black box, and its stability loss."""

    box: BlackBox
    differentiable: Callable[[Tensor], Tensor] | None
    """The same function with gradients, for first-order training."""
    target: Callable[[Tensor], Tensor]
    """From the answers for clean images to what `loss` compares with: for a classifier, the argmax."""
    loss: Callable[[Tensor, Tensor], Tensor]
    """From answers and targets to each image's stability loss: for a classifier, the cross-entropy."""
    queries_at_once: int


def zeroth_order_loss(
    task: Task, defence: Defence, noisy: Tensor, targets: Tensor, settings: EstimatorSettings, draws: torch.Generator
) -> Run[tuple[Tensor, Tensor]]:
    """A surrogate whose gradient in the weights is the estimated one, by the chain rule; and the loss itself."""
    with torch.enable_grad():
        z = defence.encoder(defence.denoiser(noisy))
    seen: list[Tensor] = []

    def loss_at(points: Tensor) -> Tensor:
        seen.append(queried_losses(task, defence.decoder, points, z.shape[1:], targets))
        return seen[-1]

    # The estimate of dloss/dz improves as queries are spent. The loop reports progress, and keeps the final one.
    for spent, estimate in estimates(loss_at, z.detach().flatten(1), settings, draws, task.queries_at_once):
        gradient = estimate
        yield Progress(spent, queries_an_image(settings, z[0].numel()))
    with torch.enable_grad():
        return (z.flatten(1) * gradient).sum(1).mean(), seen[0].mean()


def queried_losses(task: Task, decoder: nn.Module, points: Tensor, shape: torch.Size, targets: Tensor) -> Tensor:
    """(copies, N) losses of (copies, N, d) points. The decoder counts as part of the black box."""
    with torch.no_grad(), full_precision(points.device):
        answers = task.box(decoder(points.reshape(-1, *shape).contiguous(memory_format=torch.channels_last)))
        repeated = targets.expand(len(points), *targets.shape).flatten(0, 1)
        return task.loss(answers, repeated).view(points.shape[:2])


def first_order_loss(
    task: Task, model: Callable[[Tensor], Tensor], defence: Defence, noisy: Tensor, targets: Tensor
) -> Tensor:
    """FO-DS (Salman et al., 2020), the white-box baseline: the same loss, with its true gradient through `model`."""
    task.box.queries += len(noisy)
    with torch.enable_grad():
        return task.loss(model(defence.decoder(defence.encoder(defence.denoiser(noisy)))), targets).mean()
