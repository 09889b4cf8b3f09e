"""`train`: the one training loop."""

import copy
import math
import os
import time
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.progress import Progress, Run, finish
from explorer.core.resume import checkpointed, is_same_run
from explorer.core.storage import PathLike
from explorer.training.learner import Learner
from explorer.training.optimiser import restore_momenta, stored_momenta
from explorer.training.result import TrainingResult
from explorer.training.settings import ARCHITECTURES, TrainSettings
from explorer.training.split import split_off_validation, without
from explorer.training.start import Architecture, images_to_learn, untrained_model

# A fall in validation accuracy under PGD that means single-step training has collapsed.
_COLLAPSE = 0.2


def train(
    images: Any,
    method: str = TrainSettings.method,
    *,
    architecture: Architecture = ARCHITECTURES[0],
    epochs: int = TrainSettings.epochs,
    seed: int = TrainSettings.seed,
    device: str | None = None,
    exclude: Any = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> TrainingResult:
    """Train a classifier.

    Args:
        images: Labelled images, as for `load_images`. Of a source with splits, the train split.
        method: "standard", "gaussian", "fast", "pgd", "trades", "mixed-pgd", "alp", "clp" or "logit-squeezing".
        architecture: "small-resnet", "small-vit", "small-cnn"; a search's `design`, or its JSON file; or any
            model, of which a copy is trained.
        exclude: Images to keep out of the run, such as a test set that overlaps `images`.
        checkpoint: A file that is written after every epoch. The same call goes on from it.
        options: The other fields of `TrainSettings`, such as `eps`, `pairing_weight` and `sigma`.
    """
    settings = TrainSettings.of(method=method, epochs=epochs, seed=seed, **options)
    start = partial(run_training, images, settings, architecture, device, exclude)
    return finish(checkpointed(start, TrainingResult, checkpoint), "Training")


def run_training(
    source: Any,
    settings: TrainSettings,
    architecture: Architecture,
    device: str | None = None,
    exclude: Any = None,
    earlier: TrainingResult | None = None,
) -> Run[TrainingResult]:
    images, given = images_to_learn(source, architecture, device)
    identity = "" if given is None else given.identity()
    images = images if exclude is None else without(images, exclude)
    settings = settings.for_images(images.images.shape[1])
    draws = stream(settings.seed, "training")
    training, validation = split_off_validation(images, math.ceil(settings.validation * len(images)), draws)
    with global_draws(draws):
        model = untrained_model(given or architecture, training, settings.width, device)
    about = {
        "data": str(source) if isinstance(source, str | os.PathLike) else None,
        "training_images": len(training),
    }
    latest = TrainingResult(
        settings=asdict(settings),
        model=None,
        model_name=model.name,
        model_identity=identity,
        history=[],
        validation_count=len(validation),
        kept_epoch=0,
        warnings=list(images.warnings),
        start_hash=images.content_hash() + model.weights_hash(),
        finished=False,
    )
    learner = Learner(model, training, settings)
    if earlier and is_same_run(earlier, latest.settings, identity, same_inputs=earlier.start_hash == latest.start_hash):
        model.network.load_state_dict(earlier.network_weights())
        restore_momenta(learner.optimiser.parts, earlier.momenta)
        latest = _with_model(earlier, model, about)

    def progress(done: float, *, is_milestone: bool = False) -> Progress[TrainingResult]:
        return Progress(done, settings.epochs, partial(copy.copy, latest) if latest.history else None, is_milestone)

    while not latest.finished:
        epoch, started, losses = latest.kept_epoch + 1, time.perf_counter(), []
        for loss in learner.epoch(epoch):
            losses.append(loss)
            yield progress(epoch - 1 + len(losses) / learner.steps_per_epoch)
        mean_loss = float(torch.stack(losses).mean())
        if not math.isfinite(mean_loss):
            raise InputError(f"Training diverged in epoch {epoch}. Try a lower learning_rate.")
        accuracies = yield from learner.validate(validation, progress(epoch))
        record = {"epoch": epoch, "loss": mean_loss, **accuracies, "seconds": time.perf_counter() - started}
        latest = replace(latest, history=[*latest.history, record])
        if settings.attack_steps == 1 and _has_collapsed(latest):
            warning = f"Accuracy under PGD collapsed in epoch {epoch}, so the epoch before is kept."
            return replace(latest, warnings=[*latest.warnings, warning], finished=True, momenta={})
        finished = epoch == settings.epochs
        momenta = {} if finished else stored_momenta(learner.optimiser.parts)
        latest = _with_model(replace(latest, kept_epoch=epoch, finished=finished, momenta=momenta), model, about)
        yield progress(epoch, is_milestone=not finished)
    return latest


def _has_collapsed(result: TrainingResult) -> bool:
    under_attack = [each.get("pgd_accuracy", 0) for each in result.history]
    return result.validation_count >= 100 and under_attack[-1] < max(under_attack) - _COLLAPSE


def _with_model(result: TrainingResult, model: Classifier, about: dict[str, Any]) -> TrainingResult:
    """With a copy of the network as it stands, which further training leaves alone."""
    network = private_copy(model.network).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    history = result.history[: result.kept_epoch]
    card = {**result.settings, **about, "seconds": sum(each["seconds"] for each in history), "history": history}
    trained = model.but(network=network.eval(), card=card | ({"started_from": model.card} if model.card else {}))
    return replace(result, model=trained, model_hash=trained.weights_hash())
