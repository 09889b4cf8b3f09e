"""`train`: the one training loop."""

import copy
import math
import os
import time
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.progress import Progress, Run, stage
from explorer.data.load import ImageSource
from explorer.run.checkpoint import Slot
from explorer.training.learner import Learner
from explorer.training.optimiser import restore_momenta, stored_momenta
from explorer.training.result import TrainingResult
from explorer.training.settings import TrainSettings
from explorer.training.split import ready_to_learn, split_off_validation, without
from explorer.training.start import Architecture, images_to_learn, untrained_model

# A fall in validation accuracy under PGD that means single-step training has collapsed.
_COLLAPSE = 0.2


def run_training(
    images: ImageSource,
    settings: TrainSettings,
    *,
    architecture: Architecture = "small-resnet",
    device: str | None = None,
    exclude: ImageSource | None = None,
) -> Run[TrainingResult]:
    data = str(images) if isinstance(images, str | os.PathLike) else None
    images, given = images_to_learn(images, architecture, device)
    images = yield from ready_to_learn(images)
    identity = "" if given is None else given.identity()
    images = images if exclude is None else without(images, exclude)
    settings = settings.but(channels=images.images.shape[1])
    draws = stream(settings.seed, "training")
    training, validation = split_off_validation(images, math.ceil(settings.validation * len(images)), draws)
    with global_draws(draws):
        model = untrained_model(given or architecture, training, settings.width, device)
    about = {"data": data, "training_images": len(training)}
    latest = TrainingResult(
        settings=settings.as_dict(),
        model=None,
        model_name=model.name,
        model_identity=identity,
        **images.result_fields(),
        history=[],
        validation_count=len(validation),
        kept_epoch=0,
        warnings=list(images.warnings),
        start_hash=images.content_hash() + model.weights_hash(),
        finished=False,
    )
    slot = Slot(lambda: (identity, settings, latest.start_hash, model.blueprint))
    learner = Learner(model, training, settings)
    if slot.earlier:
        earlier = TrainingResult.from_stored(slot.earlier)
        model.network.load_state_dict(earlier.network_weights())
        restore_momenta(learner.optimiser.parts, earlier.momenta)
        latest = _with_model(earlier, model, about)
    while not latest.finished:
        epoch, started = latest.kept_epoch + 1, time.perf_counter()
        so_far = partial(copy.copy, latest) if latest.history else None
        mean_loss = yield from stage(learner.epoch(epoch), (epoch - 1) / settings.epochs, 1 / settings.epochs, so_far)
        if not math.isfinite(mean_loss):
            raise InputError(f"Training diverged in epoch {epoch}. Try a lower learning_rate.")
        accuracies = yield from stage(learner.validate(validation), epoch / settings.epochs, 0, so_far)
        record = {"epoch": epoch, "loss": mean_loss, **accuracies, "seconds": time.perf_counter() - started}
        latest = replace(latest, history=[*latest.history, record])
        if settings.attack_steps == 1 and _has_collapsed(latest):
            warning = f"Accuracy under PGD collapsed in epoch {epoch}, so the epoch before is kept."
            latest = replace(latest, warnings=[*latest.warnings, warning], finished=True, momenta={})
        else:
            finished = epoch == settings.epochs
            momenta = {} if finished else stored_momenta(learner.optimiser.parts)
            latest = _with_model(replace(latest, kept_epoch=epoch, finished=finished, momenta=momenta), model, about)
        slot.keep(latest.stored_fields)
        yield Progress(epoch, settings.epochs, partial(copy.copy, latest))
    return latest


def _has_collapsed(result: TrainingResult) -> bool:
    under_attack = [each.get("pgd_accuracy", 0) for each in result.history]
    return result.validation_count >= 100 and under_attack[-1] < max(under_attack) - _COLLAPSE


def _with_model(result: TrainingResult, model: Classifier, about: dict[str, Any]) -> TrainingResult:
    """With a copy of the network as it stands, which further training leaves alone."""
    network = private_copy(model.network).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    history = result.history[: result.kept_epoch]
    card = {**result.settings, **about, "seconds": sum(each["seconds"] for each in history), "history": history}
    if result.kept_epoch < card["epochs"]:
        card |= {"epochs": result.kept_epoch, "epochs_asked": card["epochs"]}
    trained = model.but(network=network.eval(), card=card | ({"started_from": model.card} if model.card else {}))
    return replace(result, model=trained, model_hash=trained.weights_hash())
