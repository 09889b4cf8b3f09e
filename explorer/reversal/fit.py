"""`fit_reverser`: a contrastive head for a frozen classifier."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, image_streams, stream
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, finish
from explorer.core.runner import Runner
from explorer.data.inputs import open_inputs
from explorer.data.load import is_in_memory, load_for_fitting
from explorer.models.contrastive_head import ContrastiveHead
from explorer.models.load import ModelSource, load_model
from explorer.reversal.consistency import pair_loss
from explorer.reversal.settings import FitSettings
from explorer.reversal.views import FITTING_VIEWS, ViewStyle, draw_views, make_views

# The paper's 16 numbers are too few to hold an image's class as well as its looks.
_HIDDEN_WIDTH, _EMBEDDING_WIDTH, _BATCH_SIZE = 256, 128, 256
_LEAST_COUNT, _QUICK_FIT_WORK = 128, 2 * 10**12


def fit_reverser(model: ModelSource, clean_images: Any, *, layer: str | None = None, **options: Any) -> Classifier:
    """The same classifier with a contrastive head, ready for `reverse`. The model passed is unchanged.

    Args:
        clean_images: Images like those that will be reversed; labels are not needed. Thousands work best.
        layer: The name of the layer whose output is the features. By default, they are the last layer's input.
        options: The fields of `FitSettings`.
    """
    return finish(run_fit(model, clean_images, FitSettings.of(**options), layer), "Fitting the head")


def run_fit(source: ModelSource, clean_images: Any, settings: FitSettings, layer: str | None = None) -> Run[Classifier]:
    model = load_model(source)
    found = load_for_fitting(clean_images, None if is_in_memory(clean_images) else model)
    images, digits = found.images, settings.digits
    if digits is None:
        digits = images.shape[1] != 3 or list("0123456789") in (model.given_classes, found.classes)
    if len(images) < 8:
        raise InputError(f"A contrastive head needs at least 8 images to tell apart, not {len(images)}.")
    draws = stream(settings.seed, "head")
    images = images[torch.randperm(len(images), generator=draws)[: settings.image_count]]
    runner = open_inputs(model, images).runner

    # The classifier is frozen, so its features are computed once.
    cached = []
    chunks = images.split(max(1, runner.chunk_size // settings.views))
    for chunk in chunks:
        cached.append(_view_features(runner, chunk, settings, FITTING_VIEWS.suiting(digits=digits), layer))
        yield Progress(0.7 * len(cached) / len(chunks), 1)
    features = torch.cat(cached)

    blueprint = {
        "widths": [features.shape[2], _HIDDEN_WIDTH, _EMBEDDING_WIDTH],
        "bank_size": min(settings.bank_size, len(features) * settings.views),
        "model_hash": runner.weights_hash,
        "layer": layer,
        "digits": digits,
        "settings": {**asdict(settings), "image_count": len(images)},
    }
    with global_draws(draws):
        head = ContrastiveHead(blueprint).to(runner.device)
    # A few images are learnt by heart long before the usual number of updates.
    updates = min(settings.updates, 5 * len(features))
    optimiser = torch.optim.Adam(head.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, updates)
    for update in range(updates):
        rows = torch.randperm(len(features), generator=draws)[:_BATCH_SIZE]
        two_views = torch.rand(len(rows), settings.views, generator=draws).argsort(1)[:, :2]
        with torch.enable_grad():
            optimiser.zero_grad()
            pair_loss(*head(features[rows, two_views.T].flatten(0, 1)).chunk(2)).backward()
        optimiser.step()
        schedule.step()
        yield Progress(0.7 + 0.3 * (update + 1) / updates, 1)

    head.eval().requires_grad_(False).zero_grad()
    head.bank = head(features.transpose(0, 1).flatten(0, 1)[: len(head.bank)])
    return model.but(head=head)


def _view_features(
    runner: Runner, images: Tensor, settings: FitSettings, style: ViewStyle, layer: str | None
) -> Tensor:
    """(N, views, features)"""
    draws = draw_views(image_streams(images, settings.seed, "head views"), settings.views)
    views = make_views(images.to(runner.device), draws, style)
    with torch.no_grad():
        (features,) = runner.in_batches(lambda rows: (runner.features(views[rows], layer),), len(views))
    return features.unflatten(0, (len(images), settings.views))


def run_fit_at_hand(model: Classifier, images: Tensor) -> Run[Classifier]:
    """A fit of about a minute at most, on however few images there are: crops of them make up the number."""
    cost = max(1, model.runner(images.shape[1:]).survey.multiply_adds) * FitSettings.views
    count = max(_LEAST_COUNT, min(_QUICK_FIT_WORK // cost, FitSettings.image_count))
    if len(images) < _LEAST_COUNT:
        draws = draw_views(image_streams(images, 0, "pieces"), _LEAST_COUNT // len(images))
        images = torch.cat([images, make_views(images, draws, ViewStyle(0.05, 0.0, 0.0))])
    return (yield from run_fit(model, images, FitSettings(image_count=count)))
