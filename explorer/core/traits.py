"""How a network behaves, as a few passes show it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from explorer.core.ending import Ending, find_ending
from explorer.core.errors import InputError
from explorer.core.own_gradients import GradientWatch
from explorer.core.pipeline import Handling, Pipeline
from explorer.core.probing import differ, odds, refusing_failure, slope
from explorer.core.randomness import DrawWatch
from explorer.core.steadiness import ADAPTS, Steadiness
from explorer.core.trail import Trail


@dataclass(frozen=True)
class Traits:
    class_count: int
    is_random: bool
    depends_on_batch: bool
    """The network's output for an image changes with the rest of its batch, so the pipeline gives it each alone."""
    is_ordinary: bool
    """Deterministic, independent of the batch, and run with no special handling."""


def examine(plain: Pipeline, probe: Tensor) -> Traits:
    """Also sets `plain`, a private copy, to run the network and read its output rightly."""
    watch, trail, draws = GradientWatch(), Trail(), DrawWatch(probe.device)
    with refusing_failure(probe):
        scores = _first_scores(plain, probe, watch, trail)
    ending = find_ending(partial(plain.scores, probe), trail, scores, plain.readout.threshold)
    if not ending.is_squashed and scores.shape[1] > 1 and are_probabilities(scores):
        ending = replace(ending, are_probabilities=True)
    plain.ending = ending
    found = Steadiness(plain, probe, draws)
    plain.handling = replace(plain.handling, singly=found.depends_on_batch, doubled=found.fails_alone)
    if watch.switches_off:
        _switch_gradients_on(plain, probe, draws)
    is_plain = plain.handling == Handling() and ending == Ending() and scores.shape[1] > 1
    return Traits(
        class_count=max(scores.shape[1], 2),
        is_random=found.is_random,
        depends_on_batch=found.depends_on_batch,
        is_ordinary=is_plain and not found.is_random and not draws.uses_torchs_generator,
    )


def are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-3).all())


def _first_scores(plain: Pipeline, probe: Tensor, watch: GradientWatch, trail: Trail) -> Tensor:
    def watched() -> Tensor:
        with torch.enable_grad(), watch:
            return plain.scores(probe, trail, remember=True)

    versions = [(each, each._version) for each in plain.parameters()]
    try:
        scores = watched()
    except RuntimeError:
        if not watch.takes_gradients:
            raise
        # Its gradient needs weights that are not frozen.
        plain.requires_grad_()
        scores = watched()
    if watch.takes_gradients and any(each._version != version for each, version in versions):
        raise InputError(ADAPTS)
    plain.handling = Handling(takes_gradients=watch.takes_gradients)
    return scores


def _switch_gradients_on(plain: Pipeline, probe: Tensor, draws: DrawWatch) -> None:
    """Keep the network's `no_grad` only where it hides nothing, or is there to give a better gradient."""
    as_written, forced = plain.handling, replace(plain.handling, switches_off=True)
    probe = 0.1 + 0.8 * probe

    def logits_at(pixels: Tensor) -> Tensor:
        with draws.undone(), torch.no_grad():
            return plain(pixels)

    def gradient_with(handling: Handling) -> Tensor | None:
        plain.handling = handling
        # The user's code can fail in any way under gradients that it did not expect.
        with suppress(Exception), draws.undone():
            logits, gradient = slope(plain, probe)
            return None if differ(expected, logits, 1e-2) and not draws.has_drawn else gradient.nan_to_num()
        return None

    def gain(gradient: Tensor) -> Tensor:
        step = gradient.sign() * 4 / 255
        return odds(logits_at(probe + step)) - odds(logits_at(probe - step))

    expected = logits_at(probe)
    true, written = gradient_with(forced), gradient_with(as_written)
    if true is None or (written is not None and not differ(true, written)):
        return
    # A straight-through estimator hides a rounding on purpose, and the true gradient of that is zero.
    if written is None or not written.any() or (true.any() and gain(written) <= 2 * gain(true).abs()):
        plain.handling = forced
