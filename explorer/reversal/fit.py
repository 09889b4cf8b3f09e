"""`fit_reverser`: a contrastive head for a frozen classifier."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, image_streams, stream
from explorer.core.errors import InputError
from explorer.core.lazy import select
from explorer.core.progress import Progress, Run, stage
from explorer.data.load import ImageSource, load_for_method
from explorer.models.contrastive_head import ContrastiveHead
from explorer.models.load import ModelSource, load_model
from explorer.reversal.reverse_attack import TEMPERATURE
from explorer.reversal.settings import FitSettings
from explorer.reversal.views import FITTING_VIEWS, ViewStyle, draw_views, make_views
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs

# The paper's 16 numbers are too few to hold an image's class as well as its looks.
_HIDDEN_WIDTH, _EMBEDDING_WIDTH, _BATCH_SIZE = 256, 128, 256
_LEAST_COUNT, _QUICK_FIT_WORK = 128, 2 * 10**12


def run_fit(
    model: ModelSource, clean_images: ImageSource, settings: FitSettings, *, layer: str | None = None
) -> Run[Classifier]:
    """The result is the same classifier with a head, ready for `reverse`. The model passed is unchanged."""
    model = load_model(model)
    found = load_for_method(clean_images, model, learns=True)
    images, digits = found.images, settings.digits
    if digits is None:
        digits = images.shape[1] != 3 or list("0123456789") in (model.given_classes, found.classes)
    if len(images) < 8:
        raise InputError(f"A contrastive head needs at least 8 images to tell apart, not {len(images)}.")
    draws = stream(settings.seed, "head")
    images = select(images, torch.randperm(len(images), generator=draws)[: settings.image_count])
    runner = (inputs := open_inputs(model, images)).runner
    # The classifier is frozen, so its features are computed once.
    work = partial(_view_features, settings, FITTING_VIEWS.suiting(digits=digits), layer)
    gathering = inputs.gather(work, settings, max(1, runner.chunk_size // settings.views))
    features = (yield from stage(gathering, 0, 0.7))["features"].to(runner.device)

    blueprint = {
        "widths": [features.shape[2], _HIDDEN_WIDTH, _EMBEDDING_WIDTH],
        "bank_size": min(settings.bank_size, len(features) * settings.views),
        "model_hash": runner.weights_hash,
        "layer": layer,
        "digits": digits,
        "settings": {**settings.as_dict(), "image_count": len(images)},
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
            _pair_loss(*head(features[rows, two_views.T].flatten(0, 1)).chunk(2)).backward()
        optimiser.step()
        schedule.step()
        yield Progress(0.7 + 0.3 * (update + 1) / updates, 1)

    head.eval().requires_grad_(False).zero_grad()
    head.bank = head(features.transpose(0, 1).flatten(0, 1)[: len(head.bank)])
    return model.but(head=head)


def _view_features(
    settings: FitSettings, style: ViewStyle, layer: str | None, inputs: Inputs, chunk: Chunk
) -> Run[Columns]:
    yield Progress(0)
    runner, draws = inputs.runner, draw_views(image_streams(chunk.images, settings.seed, "head views"), settings.views)
    views = make_views(chunk.images, draws, style)
    with torch.no_grad():
        (features,) = runner.in_batches(lambda rows: (runner.features(views[rows], layer),), len(views))
    return {"features": features.unflatten(0, (-1, settings.views))}


def _pair_loss(first: Tensor, second: Tensor) -> Tensor:
    """InfoNCE: each of N views must find its partner among N."""
    return F.cross_entropy(first @ second.T / TEMPERATURE, torch.arange(len(first), device=first.device))


def run_fit_at_hand(model: Classifier, images: Tensor) -> Run[Classifier]:
    """A fit of about a minute at most, on however few images there are: crops of them make up the number."""
    usual = FitSettings()
    cost = max(1, model.runner(images.shape[1:]).survey.multiply_adds) * usual.views
    count = max(_LEAST_COUNT, min(_QUICK_FIT_WORK // cost, usual.image_count))
    if len(images) < _LEAST_COUNT:
        draws = draw_views(image_streams(images, 0, "pieces"), _LEAST_COUNT // len(images))
        images = torch.cat([images, make_views(images, draws, ViewStyle(0.05, 0.0, 0.0))])
    return (yield from run_fit(model, images, FitSettings(image_count=count)))
