"""Training a defence in front of a black box: the same loop for every estimator and both tasks."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.device import full_precision
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.fingerprint import for_resuming
from explorer.core.journal import checkpoint_path, note_resumption
from explorer.core.progress import within
from explorer.core.storage import read_stored, write_stored
from explorer.data.image_set import ImageSet
from explorer.models.denoisers import PAPER_ENCODERS, Defence, halving_encoder
from explorer.smoothing.black_box import BlackBox
from explorer.smoothing.estimators import estimates, queries_an_image
from explorer.smoothing.settings import RobustifySettings
from explorer.training.optimiser import Optimiser, restore_momenta, stored_momenta

Step = Callable[[Tensor], Generator[float, None, tuple[Tensor, Tensor]]]
"""From a batch's rows to a loss to differentiate, and the loss to report. It yields while it waits for queries."""


@dataclass(frozen=True)
class Task:
    """The stability loss: the answer for a noisy image, once defended, should be the answer for the clean one."""

    box: BlackBox
    differentiable: Callable[[Tensor], Tensor] | None
    """The same function with gradients, for first-order training."""
    target: Callable[[Tensor], Tensor]
    """From the answers for clean images to what `loss` compares with."""
    loss: Callable[[Tensor, Tensor], Tensor]
    queries_at_once: int


def new_defence(shape: tuple[int, ...], settings: RobustifySettings) -> Defence:
    encoder = PAPER_ENCODERS.get(shape) if settings.preset == "paper" else None
    encoder = encoder or halving_encoder(shape[1:], settings.latent)
    blueprint = {"shape": list(shape), "depth": settings.depth, "width": settings.width, "fold": settings.fold}
    if any(side % settings.fold for side in shape[1:]):
        raise InputError(f"fold must divide the images' sides, {shape[1]} and {shape[2]}.")
    with global_draws(stream(settings.seed, "defence")):
        return Defence(blueprint | {"encoder": [list(each) for each in encoder] if settings.autoencoder else []})


class DefenceTrainer:
    """Inside a journal it keeps its state after each epoch, under `identity` among the rest, and goes on from it."""

    def __init__(self, task: Task, images: Tensor, settings: RobustifySettings, identity: str = "") -> None:
        self.task, self.images, self.settings = task, images, settings
        self.defence = new_defence(tuple(images.shape[1:]), settings).to(
            images.device, memory_format=torch.channels_last
        )  # type: ignore[call-overload]
        self.draws = stream(settings.seed, "robustify", device=images.device)
        self.history: list[dict[str, float | str]] = []
        self.batch_size = min(settings.batch_size or 1, len(images))
        self.steps_per_epoch = len(images) // self.batch_size
        self._targets: Tensor | None = None
        self._has_target = torch.zeros(len(images), dtype=torch.bool, device=images.device)
        self._checkpoint = checkpoint_path(
            lambda: (settings, for_resuming(identity), ImageSet(images=images.cpu(), names=[]).content_hash())
        )

    def run(self) -> Generator[float, None, None]:
        """Yields the share that is done."""
        settings, defence = self.settings, self.defence
        assert (
            settings.epochs is not None
            and settings.autoencoder_epochs is not None
            and settings.denoiser_epochs is not None
        )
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
            yield from within(self._stage(name, learner, step, count, momenta), start, width)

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
        self, name: str, learner: nn.Module, step: Step, count: int, momenta: dict[str, Tensor]
    ) -> Iterator[float]:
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
                loss, reported = yield from within(step(rows), number / count, 1 / count)
                with torch.enable_grad():
                    optimiser.step(loss, number, count)
                losses.append(reported.detach())
                yield (number + 1) / count
            spent = {"queries": self.task.box.queries, "seconds": time.perf_counter() - started}
            self.history.append({"stage": name, "loss": float(torch.stack(losses).mean()), **spent})
            self._keep(optimiser)

    def _keep(self, optimiser: Optimiser) -> None:
        if self._checkpoint is not None:
            targets = {} if self._targets is None else {"targets": self._targets}
            parts = {
                "weights": self.defence.state_dict(),
                "momenta": stored_momenta(optimiser.parts),
                "rest": {"draws": self.draws.get_state(), "has_target": self._has_target, **targets},
            }
            tensors = {f"{part}/{name}": each for part, held in parts.items() for name, each in held.items()}
            write_stored(self._checkpoint, "piece", {"history": self.history}, tensors)

    def _resume(self) -> dict[str, Tensor]:
        """Take up the state that was kept, if any, and return the optimiser's part of it."""
        if self._checkpoint is None or not self._checkpoint.exists():
            return {}
        description, tensors = read_stored(self._checkpoint)
        note_resumption()
        weights, momenta, rest = (
            {name.removeprefix(part): each for name, each in tensors.items() if name.startswith(part)}
            for part in ("weights/", "momenta/", "rest/")
        )
        self.defence.load_state_dict(weights)
        self.draws.set_state(rest["draws"])
        self.history, self.task.box.queries = description["history"], description["history"][-1]["queries"]
        self._has_target = rest["has_target"].to(self.images.device)
        self._targets = rest["targets"].to(self.images.device) if "targets" in rest else None
        return momenta

    def _noisy(self, rows: Tensor) -> Tensor:
        clean = self.images[rows]
        noise = torch.randn(clean.shape, generator=self.draws, device=clean.device)
        return (clean + self.settings.sigma * noise).contiguous(memory_format=torch.channels_last)

    def _reconstruct(self, rows: Tensor) -> Generator[float, None, tuple[Tensor, Tensor]]:
        yield 0.0
        with torch.enable_grad():
            # Cross-entropy, as a squared error behind a sigmoid settles on all black for sparse images.
            loss = F.binary_cross_entropy(
                self.defence.decoder(self.defence.encoder(self.images[rows])), self.images[rows]
            )
        return loss, loss

    def _denoise(self, rows: Tensor) -> Generator[float, None, tuple[Tensor, Tensor]]:
        yield 0.0
        with torch.enable_grad():
            loss = F.mse_loss(self.defence.denoiser(self._noisy(rows)), self.images[rows])
        return loss, loss

    def _targets_of(self, rows: Tensor) -> Tensor:
        if len(new := rows[~self._has_target[rows]]):
            found = self.task.target(self.task.box(self.images[new]))
            if self._targets is None:
                self._targets = found.new_zeros(len(self.images), *found.shape[1:])
            self._targets[new], self._has_target[new] = found, True
        assert self._targets is not None
        return self._targets[rows]

    def _stabilise(self, rows: Tensor) -> Generator[float, None, tuple[Tensor, Tensor]]:
        task, decoder, targets = self.task, self.defence.decoder, self._targets_of(rows)
        with torch.enable_grad():
            cut = self.defence.encoder(self.defence.denoiser(self._noisy(rows)))
            if self.settings.estimator == "first-order" and task.differentiable is not None:
                task.box.queries += len(rows)
                loss = task.loss(task.differentiable(decoder(cut)), targets).mean()
                return loss, loss
        seen: list[Tensor] = []

        def losses_at(points: Tensor) -> Tensor:
            seen.append(queried_losses(task, decoder, points, cut.shape[1:], targets))
            return seen[-1]

        points, total = cut.detach().flatten(1), queries_an_image(self.settings, cut[0].numel())
        for spent, gradient in estimates(losses_at, points, self.settings, self.draws, task.queries_at_once):  # noqa: B007 (the last is the estimate)
            yield spent / total
        with torch.enable_grad():
            return (cut.flatten(1) * gradient).sum(1).mean(), seen[0].mean()


def queried_losses(task: Task, decoder: nn.Module, points: Tensor, shape: torch.Size, targets: Tensor) -> Tensor:
    """(copies, N) losses of (copies, N, d) points. The decoder counts as part of the black box."""
    with torch.no_grad(), full_precision(points.device):
        answers = task.box(decoder(points.reshape(-1, *shape).contiguous(memory_format=torch.channels_last)))
        repeated = targets.expand(len(points), *targets.shape).flatten(0, 1)
        return task.loss(answers, repeated).view(points.shape[:2])
