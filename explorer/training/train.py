"""`train`: the one training loop."""

import copy
import math
import time
from dataclasses import asdict
from typing import Any

import torch

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.device import choose_device
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.progress import Progress, Run, finish
from explorer.data.image_set import ImageSet
from explorer.data.load import load_for_fitting
from explorer.models.load import ModelSource, load_model
from explorer.models.networks import build_network
from explorer.training.learner import Learner
from explorer.training.result import TrainingResult
from explorer.training.settings import TrainSettings
from explorer.training.split import class_count_of, split_off_validation

ARCHITECTURES = ("small-resnet", "small-vit")
# A fall in validation accuracy under PGD that means single-step training has collapsed.
_COLLAPSE = 0.2


def train(
    images: Any,
    method: str = TrainSettings.method,
    *,
    architecture: ModelSource = ARCHITECTURES[0],
    epochs: int = TrainSettings.epochs,
    seed: int = TrainSettings.seed,
    device: str | None = None,
    **options: Any,
) -> TrainingResult:
    """Train a classifier.

    Args:
        images: Labelled images, as for `load_images`. Of a source with splits, the train split.
        method: "standard", "gaussian" (for smoothing), "fast" (one attack step) or "pgd".
        architecture: "small-resnet", "small-vit", or any model, of which a copy is trained.
        options: The other fields of `TrainSettings`, such as `eps`, `sigma` and `token_drop`.
    """
    settings = TrainSettings.of(method=method, epochs=epochs, seed=seed, **options)
    return finish(run_training(images, settings, architecture, device), "Training")


def run_training(
    source: Any, settings: TrainSettings, architecture: ModelSource, device: str | None = None
) -> Run[TrainingResult]:
    given = None if architecture in ARCHITECTURES else load_model(architecture, device=device)
    if given is not None and given.given_classes is None:
        # A network that was given no names learns those of the images.
        source = load_for_fitting(source)
        if source.classes is not None and len(source.classes) == len(given.classes):
            given = given.but(classes=source.classes)
    images = load_for_fitting(source, given)
    draws = stream(settings.seed, "training")
    training, validation = split_off_validation(images, math.ceil(settings.validation * len(images)), draws)
    with global_draws(draws):
        model = _copy_of(given, images) if given else _new_model(str(architecture), images, choose_device(device))
    learner = Learner(model, training, settings, draws)
    history: list[dict[str, float]] = []
    warnings = list(images.warnings)
    kept_epoch = 0
    kept_weights: dict[str, Any] = {}

    def so_far() -> TrainingResult:
        network = private_copy(model.network).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        network.load_state_dict(kept_weights)
        card = {**asdict(settings), "training_images": len(training), "history": list(history)}
        trained = model.but(network=network.eval(), card=card)
        return TrainingResult(
            settings=asdict(settings),
            model=trained,
            model_name=trained.name,
            model_hash=trained.weights_hash(),
            history=list(history),
            validation_count=len(validation),
            kept_epoch=kept_epoch,
            warnings=list(warnings),
        )

    for epoch in range(1, settings.epochs + 1):
        started, losses = time.perf_counter(), []
        for rows in torch.randperm(len(training), generator=draws).tensor_split(learner.steps_per_epoch):
            losses.append(learner.update(rows))
            done = epoch - 1 + len(losses) / learner.steps_per_epoch
            yield Progress(done, settings.epochs, so_far if history else None)
        loss = float(torch.stack(losses).mean())
        if not math.isfinite(loss):
            raise InputError(f"Training diverged in epoch {epoch}. Try a lower learning_rate.")
        accuracies = yield from learner.validate(
            validation, Progress(epoch, settings.epochs, so_far if history else None)
        )
        history.append({"epoch": epoch, "loss": loss, **accuracies, "seconds": time.perf_counter() - started})
        best = max(each.get("pgd_accuracy", 0) for each in history)
        if len(validation) >= 100 and accuracies.get("pgd_accuracy", 0) < best - _COLLAPSE:
            warnings.append(f"Accuracy under PGD collapsed in epoch {epoch}, so the epoch before is kept.")
            break
        kept_epoch, kept_weights = epoch, copy.deepcopy(model.network.state_dict())
    return so_far()


def _new_model(architecture: str, images: ImageSet, device: torch.device) -> Classifier:
    channels, *size = images.images.shape[1:]
    if min(size) < 8:
        raise InputError(f"{architecture} needs images of at least 8x8 pixels.")
    class_count = class_count_of(images)
    blueprint = {"architecture": architecture, "channels": channels, "size": size, "class_count": class_count}
    std, mean = torch.std_mean(images.images, dim=(0, 2, 3))
    spec = InputSpec(channels, size, mean.tolist(), std.clamp_min(0.01).tolist())
    network = build_network(blueprint)
    return Classifier(network, name=architecture, spec=spec, device=device, classes=images.classes, blueprint=blueprint)


def _copy_of(model: Classifier, images: ImageSet) -> Classifier:
    assert images.labels is not None
    outputs = model.runner(images.images.shape[1:]).class_count
    if images.labels.max() >= outputs:
        raise InputError(f"The labels go up to {int(images.labels.max())}, but the model has {outputs} classes.")
    return model.but(network=private_copy(model.network), head=None)
