"""How well each estimator matches the true gradient, as it spends queries."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.draws import stream
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run
from explorer.core.runner import input_gradient
from explorer.core.scores import log_odds
from explorer.models.denoisers import Defence
from explorer.smoothing.estimators import estimates
from explorer.smoothing.settings import EstimatorSettings
from explorer.smoothing.zo_ae_ds import Task, queried_losses

Trace = list[tuple[int, float]]
_MOST_QUERIES = 800


def trace_estimators(task: Task, defence: Defence, clean: Tensor, noisy: Tensor) -> Run[dict[str, Trace]]:
    """For one image, pairs of queries and cosine: in its pixels, and in its latent if there is an autoencoder."""
    # Log-odds share cross-entropy's direction, and do not round to zero where the model is sure.
    task = replace(task, loss=lambda logits, targets: -log_odds(logits, targets))
    if task.differentiable is None:
        raise InputError("The true gradient needs a PyTorch model, and not a function.")
    target = task.target(task.box(clean))
    with torch.no_grad():
        denoised = defence.denoiser(noisy)
        cuts: dict[str, tuple[Tensor, nn.Module]] = {"pixels": (denoised, nn.Identity())}
        cuts |= {"latent": (defence.encoder(denoised), defence.decoder)} if len(defence.encoder) else {}
    traces: dict[str, Trace] = {}
    for place, (cut, decoder) in cuts.items():
        with torch.enable_grad():
            leaf = cut.clone().requires_grad_()
            truth = input_gradient(task.loss(task.differentiable(decoder(leaf)), target), leaf).flatten(1)
        loss = partial(queried_losses, task, decoder, shape=cut.shape[1:], targets=target)
        for estimator in ("rge", "cge"):
            settings = EstimatorSettings(estimator=estimator, directions=_MOST_QUERIES, differences="forward")
            trace = traces[
                f"{estimator.upper()} in {truth.shape[1]:,} {'pixels' if place == 'pixels' else 'latents'}"
            ] = []
            for spent, estimate in estimates(loss, cut.flatten(1), settings, stream(0, "trace", device=cut.device), 16):
                trace.append((spent, float(F.cosine_similarity(estimate, truth, eps=1e-30))))
                yield Progress(len(traces) - 1, 2 * len(cuts))
                if spent >= _MOST_QUERIES:
                    break
    return traces
