"""`defend_reconstructor`: the paper's second task, a black box that recovers images from random measurements."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.device import choose_device
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, stage
from explorer.core.rates import Mean
from explorer.core.result import Result
from explorer.core.runner import input_gradient
from explorer.data.load import ImageSource, load_for_fitting, load_images
from explorer.smoothing.black_box import BlackBox
from explorer.smoothing.denoising import DefenceTrainer
from explorer.smoothing.settings import ReconstructionSettings
from explorer.smoothing.zo_ae_ds import Task
from explorer.threats.l2 import L2
from explorer.training.optimiser import Optimiser

SYSTEMS = ("Undefended", "Noise alone", "Defended")
# The paper's: 576 measurements of 784 pixels, their range, the passes that are averaged, and the attack's steps.
_MEASURED_FRACTION, _RANGE, _PASSES, _ATTACK_STEPS = 576 / 784, (-2.509, 3.337), 10, 40
_RECONSTRUCTOR_UPDATES, _MOST_PIXELS, _SHOWN, _CHUNK = 1500, 4096, 3, 20


class ReconstructionResult(Result):
    kind = "reconstruction"

    variant: str
    queries: int
    errors: Tensor
    """(systems, clean or attacked, images): the root mean square error, in pixel units."""
    originals: Tensor
    examples: Tensor
    """(systems, clean or attacked, a few images, C, H, W)"""

    def table(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            [name, *(f"{Mean.of(each):.3f}" for each in errors)]
            for name, errors in zip(SYSTEMS, self.errors, strict=True)
        ]
        return ["Error (RMSE)", "Clean", "Attacked"], rows

    def summary(self) -> list[str]:
        title = (
            f"A reconstructor behind {self.variant} ({self.queries:,} queries, σ = {self.settings['sigma']:g}), under "
            f"PGD-{_ATTACK_STEPS} at L2 ≤ {self.settings['eps']:g} aimed at each system, n = {self.errors.shape[2]}"
        )
        lines = [f"{name}: RMSE {clean} clean, {attacked} attacked" for name, clean, attacked in self.table()[1]]
        return [title, *lines, *self._data_line(), "These errors are measured, not certified."]

    def _columns(self) -> dict[str, Any]:
        return {"system": SYSTEMS, "clean": self.errors[:, 0].mean(1), "attacked": self.errors[:, 1].mean(1)}


def run_reconstruction(
    images: ImageSource, test_images: ImageSource, settings: ReconstructionSettings, *, device: str | None = None
) -> Run[ReconstructionResult]:
    """A reconstructor is trained and defended, and its error under attack is measured before and after."""
    clean = load_for_fitting(images).images.to(choose_device(device))
    tested = load_images(test_images, limit=settings.test_count)
    originals = tested.images.to(clean.device)
    pixels, draws = clean[0].numel(), stream(settings.seed, "reconstruction")
    if pixels > _MOST_PIXELS or originals.shape[1:] != clean.shape[1:]:
        raise InputError(f"Both sets must have images of one size, with at most {_MOST_PIXELS:,} values each.")
    count = round(_MEASURED_FRACTION * pixels)
    matrix = (torch.randn(pixels, count, generator=draws) / count**0.5).to(clean.device)

    def measure(given: Tensor) -> Tensor:
        back_projected = (given.flatten(1) @ matrix @ matrix.T).view_as(given)
        return ((back_projected - _RANGE[0]) / (_RANGE[1] - _RANGE[0])).clamp(0, 1)

    def smoothed(network: nn.Module) -> Callable[[Tensor], Tensor]:
        def forward(given: Tensor) -> Tensor:
            noise = settings.sigma * torch.randn(_PASSES, *given.shape, generator=draws).to(given.device)
            return network((given + noise).flatten(0, 1)).unflatten(0, (_PASSES, -1)).mean(0)

        return forward

    reconstructor = yield from stage(_train_reconstructor(measure(clean), clean, draws), 0, 0.1)
    box = BlackBox(reconstructor, settings.query_budget)
    task = Task(box, reconstructor, lambda answers: answers, _squared_error, 1024)
    trainer = DefenceTrainer(task, measure(clean), settings)
    yield from stage(trainer.run(), 0.1, 0.6)
    defended = nn.Sequential(trainer.defence.eval().requires_grad_(False), reconstructor)
    outputs: list[Tensor] = []
    for place, system in enumerate([reconstructor.forward, smoothed(reconstructor), smoothed(defended)]):
        trial = _clean_and_attacked(system, measure(originals), originals, settings.eps, draws)
        outputs.append((yield from stage(trial, 0.7 + 0.1 * place, 0.1)))
    found = torch.stack(outputs)
    return ReconstructionResult(
        settings=settings.as_dict(),
        **tested.result_fields(),
        variant=settings.variant,
        queries=box.queries,
        errors=(found - originals).square().flatten(3).mean(3).sqrt().cpu(),
        originals=originals[:_SHOWN].cpu(),
        examples=found[:, :, :_SHOWN].cpu(),
    )


def _squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square().flatten(1).sum(1)


def _train_reconstructor(measured: Tensor, images: Tensor, draws: torch.Generator) -> Run[nn.Module]:
    pixels = images[0].numel()
    with global_draws(draws):
        hidden = nn.Flatten(), nn.BatchNorm1d(pixels), nn.Linear(pixels, 256), nn.ReLU(), nn.Linear(256, pixels)
        network = nn.Sequential(*hidden, nn.Sigmoid(), nn.Unflatten(1, images.shape[1:])).to(images.device)
    optimiser = Optimiser(network, "adamw", 0.005, scales_loss=False)
    for update in range(_RECONSTRUCTOR_UPDATES):
        rows = torch.randint(len(images), (64,), generator=draws)
        with torch.enable_grad():
            optimiser.step(
                F.binary_cross_entropy(network(measured[rows]), images[rows]), update, _RECONSTRUCTOR_UPDATES
            )
        yield Progress(update, _RECONSTRUCTOR_UPDATES)
    return network.eval().requires_grad_(False)


def _clean_and_attacked(
    system: Callable[[Tensor], Tensor], measured: Tensor, originals: Tensor, eps: float, draws: torch.Generator
) -> Run[Tensor]:
    """(2, N, C, H, W). The attack has gradients through everything, the noise included."""
    threat, parts = L2(eps), list[Tensor]()
    for given, wanted in zip(measured.split(_CHUNK), originals.split(_CHUNK), strict=True):
        x = threat.sample(given, [draws] * len(given))
        for _ in range(_ATTACK_STEPS):
            with torch.enable_grad():
                gradient = input_gradient(-_squared_error(system(x.requires_grad_()), wanted), x)
            x = threat.project(given, threat.step(x.detach(), gradient, eps / 4))
            yield Progress(_CHUNK * len(parts), len(measured))
        with torch.no_grad():
            parts.append(torch.stack([system(given), system(x)]))
    return torch.cat(parts, dim=1)
