"""The updates and the validation of one training run."""

import torch

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream
from explorer.core.lazy import as_lazy, complete, read_ahead
from explorer.core.progress import Progress, Run
from explorer.data.image_set import ImageSet
from explorer.training.augment import augment
from explorer.training.inner_attack import Batch, perturb
from explorer.training.losses import loss_for
from explorer.training.network import TrainingNetwork
from explorer.training.optimiser import Optimiser
from explorer.training.settings import TrainSettings
from explorer.training.split import labels_of


class Learner:
    """A network in training, with its data on the device and its optimiser."""

    def __init__(self, model: Classifier, training: ImageSet, settings: TrainSettings) -> None:
        self.settings, self.device = settings, model.device
        self.images = training.images if as_lazy(training.images) is not None else training.images.to(self.device)
        self.labels = labels_of(training).to(self.device)
        self.network = TrainingNetwork(model, self.images.shape[1:], settings)
        is_small_cnn = (model.blueprint or {}).get("architecture") == "small-cnn"
        name = settings.optimiser or ("muon" if is_small_cnn else "sgd" if self.network.tokens is None else "adamw")
        is_float16 = self.network.precision == torch.float16
        self.optimiser = Optimiser(model.network, name, settings.learning_rate, scales_loss=is_float16)
        # A model that is trained further under the same seed should not meet the same batches again.
        self.past = model.weights_hash().encode() if model.card else b""
        self.steps_per_epoch = max(1, len(training) // settings.batch_size)

    def epoch(self, number: int) -> Run[float]:
        """Make the updates of an epoch, counted from 1, and return their mean loss."""
        settings, total = self.settings, self.settings.epochs * self.steps_per_epoch
        # Each epoch has draws of its own, so a resumed run goes on exactly as the killed one would have.
        draws = stream(settings.seed, f"epoch {number}", self.past)
        batches = torch.randperm(len(self.images), generator=draws).tensor_split(self.steps_per_epoch)
        self.network.pipeline.train()
        losses = []
        read = zip(batches, read_ahead(self.images, batches), strict=True)
        for step, (rows, block) in enumerate(read, (number - 1) * self.steps_per_epoch):
            strength = min(1, (step + 1) / (settings.ramp * total)) if settings.ramp else 1
            images = augment(complete(block).to(self.device), draws, flip=settings.flip)
            batch = Batch(images, self.labels[rows], draws, strength)
            dropping = self.network.dropping_patches(batch.images.shape, settings.token_drop, draws)
            with torch.enable_grad(), global_draws(draws), dropping:
                loss = loss_for(settings)(self.network, batch, settings)
                self.optimiser.step(loss, step, total)
            losses.append(loss.detach())
            yield Progress(len(losses), self.steps_per_epoch)
        return float(torch.stack(losses).mean())

    def validate(self, held_out: ImageSet) -> Run[dict[str, float]]:
        """Accuracy on clean images, and under the threat that the method trains for."""
        settings, draws = self.settings, stream(self.settings.seed, "validation")
        pgd_10 = TrainSettings(method="pgd", norm=settings.norm, eps=settings.eps, steps=10)
        right: dict[str, float] = {}
        for start in range(0, len(held_out), settings.batch_size):
            rows = slice(start, start + settings.batch_size)
            batch = Batch(held_out.images[rows].to(self.device), labels_of(held_out)[rows].to(self.device), draws)
            with self.network.as_deployed(), global_draws(draws):
                shown = {"accuracy": batch.images}
                if settings.is_adversarial:
                    shown["pgd_accuracy"] = perturb(self.network, batch, pgd_10)
                if settings.method == "gaussian":
                    shown["noisy_accuracy"] = batch.noisy(settings.sigma)
                with torch.no_grad():
                    for name, each in shown.items():
                        right[name] = right.get(name, 0) + int((self.network(each).argmax(1) == batch.labels).sum())
            yield Progress(start, len(held_out))
        return {name: count / len(held_out) for name, count in right.items()}
