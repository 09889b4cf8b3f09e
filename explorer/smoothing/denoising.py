"""Training a defence in front of a black box: the same loop for every estimator and both tasks."""

import math
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, stage
from explorer.core.storage import prefixed, under
from explorer.data.image_set import ImageSet
from explorer.models.denoisers import PAPER_ENCODERS, Defence, halving_encoder
from explorer.run.checkpoint import Slot, State
from explorer.smoothing.estimators import queries_an_image
from explorer.smoothing.settings import RobustifySettings
from explorer.smoothing.zo_ae_ds import Task, first_order_loss, zeroth_order_loss
from explorer.training.optimiser import Optimiser, restore_momenta, stored_momenta

Losses = Run[tuple[Tensor, Tensor]]
"""A batch's loss to differentiate, and the loss to report."""


def new_defence(shape: tuple[int, ...], settings: RobustifySettings) -> Defence:
    encoder = PAPER_ENCODERS.get(shape) if settings.preset == "paper" else None
    encoder = encoder or halving_encoder(shape[1:], settings.latent)
    blueprint = {"shape": list(shape), "depth": settings.depth, "width": settings.width, "fold": settings.fold}
    if any(side % settings.fold for side in shape[1:]):
        raise InputError(f"fold must divide the images' sides, {shape[1]} and {shape[2]}.")
    with global_draws(stream(settings.seed, "defence")):
        return Defence(blueprint | {"encoder": [list(each) for each in encoder] if settings.autoencoder else []})


class DefenceTrainer:
    """It keeps its state after each epoch. `identity` stands for the black box, in the checkpoint."""

    def __init__(self, task: Task, images: Tensor, settings: RobustifySettings, identity: str = "") -> None:
        self.task, self.images, self.settings = task, images, settings
        self.defence = new_defence(tuple(images.shape[1:]), settings).to(
            images.device, memory_format=torch.channels_last
        )  # type: ignore[call-overload]
        self.draws = stream(settings.seed, "robustify", device=images.device)
        self.history: list[dict[str, float | str]] = []
        self.batch_size = min(settings.batch_size, len(images))
        self.steps_per_epoch = len(images) // self.batch_size
        self._targets = torch.empty(0, device=images.device)
        self._has_target = torch.zeros(len(images), dtype=torch.bool, device=images.device)
        self._slot = Slot(lambda: (identity, settings, ImageSet(images=images.cpu(), names=[]).content_hash()))

    def run(self) -> Run[None]:
        settings, defence = self.settings, self.defence
        if settings.estimator == "first-order" and self.task.differentiable is None:
            raise InputError("first-order needs a PyTorch model. For a function, use cge, rge or mse.")
        main = settings.epochs * self.steps_per_epoch
        if settings.estimator == "mse":
            stages = [("denoiser", defence.denoiser, self._denoise, main)]
        else:
            learners = nn.ModuleList([defence.denoiser, defence.encoder])
            stages = [
                ("denoiser", defence.denoiser, self._denoise, settings.denoiser_epochs * self.steps_per_epoch),
                ("stability", learners, self._stabilise, min(main, self._affordable_steps())),
            ]
        if settings.autoencoder:
            both = nn.ModuleList([defence.encoder, defence.decoder])
            stages.insert(
                0, ("autoencoder", both, self._reconstruct, settings.autoencoder_epochs * self.steps_per_epoch)
            )
        momenta = self._resume()
        for place, (name, learner, step, count) in enumerate(stages):
            # The last stage takes most of the time.
            start, width = (0.2, 0.8) if place == len(stages) - 1 else (0.1 * place, 0.1)
            yield from stage(self._stage(name, learner, step, count, momenta), start, width)

    def _affordable_steps(self) -> int:
        """Known in advance, so that the learning rate has fallen to zero when the budget ends."""
        settings, box = self.settings, self.task.box
        with torch.no_grad():
            dimensions = self.defence.encoder(self.images[:1]).numel()
        each = self.batch_size * (1 if settings.estimator == "first-order" else queries_an_image(settings, dimensions))
        if math.isinf(left := box.budget - box.queries):
            return 2**62
        # Each image's target costs one more query, the first time that it comes up.
        steps = int(max(left // (each + self.batch_size), (left - len(self.images)) // each))
        if steps < 1:
            raise InputError(
                f"One update takes {each + self.batch_size:,} queries, which is more than the budget allows."
            )
        return steps

    def _stage(
        self, name: str, learner: nn.Module, step: Callable[[Tensor], Losses], count: int, momenta: dict[str, Tensor]
    ) -> Run[None]:
        self.defence.requires_grad_(False).eval()
        learner.requires_grad_().train()
        optimiser = Optimiser(learner, self.settings.optimiser, self.settings.learning_rate, scales_loss=False)
        done = self.steps_per_epoch * sum(each["stage"] == name for each in self.history)
        if 0 < done < count:
            restore_momenta(optimiser.parts, momenta)
        for first in range(done, count, self.steps_per_epoch):
            started, losses = time.perf_counter(), []
            order = torch.randperm(len(self.images), generator=self.draws, device=self.images.device)
            for number, rows in zip(
                range(first, min(first + self.steps_per_epoch, count)), order.split(self.batch_size), strict=False
            ):
                loss, reported = yield from stage(step(rows), number / count, 1 / count)
                with torch.enable_grad():
                    optimiser.step(loss, number, count)
                losses.append(reported.detach())
                yield Progress(number + 1, count)
            spent = {"queries": self.task.box.queries, "seconds": time.perf_counter() - started}
            self.history.append({"stage": name, "loss": float(torch.stack(losses).mean()), **spent})
            self._slot.keep(partial(self._state, optimiser))

    def _state(self, optimiser: Optimiser) -> State:
        tensors = prefixed("weights/", self.defence.state_dict())
        tensors |= prefixed("momenta/", stored_momenta(optimiser.parts))
        tensors |= {"draws": self.draws.get_state(), "has_target": self._has_target, "targets": self._targets}
        return {name: each.to("cpu", copy=True) for name, each in tensors.items()} | {"history": [*self.history]}

    def _resume(self) -> dict[str, Tensor]:
        """Take up the state that was kept, if any, and return the optimiser's part of it."""
        if earlier := self._slot.earlier:
            self.defence.load_state_dict(under("weights/", earlier))
            self.draws.set_state(earlier["draws"])
            self.history, self.task.box.queries = [*earlier["history"]], earlier["history"][-1]["queries"]
            self._has_target, self._targets = (
                earlier[name].to(self.images.device, copy=True) for name in ("has_target", "targets")
            )
        return under("momenta/", earlier)

    def _noisy(self, rows: Tensor) -> Tensor:
        clean = self.images[rows]
        noise = torch.randn(clean.shape, generator=self.draws, device=clean.device)
        return (clean + self.settings.sigma * noise).contiguous(memory_format=torch.channels_last)

    def _reconstruct(self, rows: Tensor) -> Losses:
        yield Progress(0)
        with torch.enable_grad():
            # Cross-entropy, as a squared error behind a sigmoid settles on all black for sparse images.
            loss = F.binary_cross_entropy(
                self.defence.decoder(self.defence.encoder(self.images[rows])), self.images[rows]
            )
        return loss, loss

    def _denoise(self, rows: Tensor) -> Losses:
        yield Progress(0)
        with torch.enable_grad():
            loss = F.mse_loss(self.defence.denoiser(self._noisy(rows)), self.images[rows])
        return loss, loss

    def _targets_of(self, rows: Tensor) -> Tensor:
        if len(new := rows[~self._has_target[rows]]):
            found = self.task.target(self.task.box(self.images[new]))
            if not len(self._targets):
                self._targets = found.new_zeros(len(self.images), *found.shape[1:])
            self._targets[new], self._has_target[new] = found, True
        return self._targets[rows]

    def _stabilise(self, rows: Tensor) -> Losses:
        task, targets, noisy = self.task, self._targets_of(rows), self._noisy(rows)
        if self.settings.estimator == "first-order" and task.differentiable is not None:
            loss = first_order_loss(task, task.differentiable, self.defence, noisy, targets)
            return loss, loss
        return (yield from zeroth_order_loss(task, self.defence, noisy, targets, self.settings, self.draws))
