"""How a network behaves, as a few passes show it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from explorer.core.ending import Ending, find_ending
from explorer.core.errors import InputError
from explorer.core.own_gradients import GradientWatch
from explorer.core.pipeline import Handling, Pipeline, private_copy
from explorer.core.randomness import DrawWatch
from explorer.core.scores import log_odds
from explorer.core.trail import Trail

_FAILURES = (RuntimeError, AssertionError, ValueError, TypeError, IndexError, AttributeError)
_PASSES_IF_COUNTED = 32
_ADAPTS = (
    "The model changes itself as it runs, as in test-time adaptation, so its answer for an image depends on the rest "
    "of the batch and on earlier batches. Switch the adaptation off, or give the model as it is after adapting."
)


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
    scores = _first_scores(plain, probe, watch, trail)
    ending = find_ending(partial(plain.scores, probe), trail, scores, plain.readout.threshold)
    if not ending.is_squashed and scores.shape[1] > 1 and are_probabilities(scores):
        ending = replace(ending, are_probabilities=True)
    plain.ending = ending
    is_random, depends_on_batch, fails_alone = _steadiness(plain, probe, draws)
    if depends_on_batch and fails_alone:
        raise InputError(
            "The model's output for an image depends on the rest of the batch, and it fails on a batch of one, so no "
            "image has an answer of its own. BatchNorm without running statistics does this: give it some."
        )
    plain.handling = replace(plain.handling, singly=depends_on_batch, doubled=fails_alone)
    if watch.switches_off:
        _switch_gradients_on(plain, probe, draws)
    is_ordinary = not is_random and plain.handling == Handling() and ending == Ending() and scores.shape[1] > 1
    return Traits(max(scores.shape[1], 2), is_random, depends_on_batch, is_ordinary)


def are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-3).all())


def _first_scores(plain: Pipeline, probe: Tensor, watch: GradientWatch, trail: Trail) -> Tensor:
    def watched() -> Tensor:
        with torch.enable_grad(), watch:
            return plain.scores(probe, trail, remember=True)

    def with_its_own_gradients() -> Tensor:
        try:
            scores = watched()
        except RuntimeError:
            if not watch.takes_gradients:
                raise
            # Its gradient needs weights that are not frozen.
            weights = list(plain.requires_grad_().parameters())
            versions = [each._version for each in weights]
            scores = watched()
            if versions != [each._version for each in weights]:
                raise InputError(_ADAPTS) from None
        plain.handling = Handling(takes_gradients=watch.takes_gradients)
        return scores

    return _refusing_failure(with_its_own_gradients, probe)


def _refusing_failure(one_pass: Callable[[], Tensor], pixels: Tensor) -> Tensor:
    try:
        return one_pass()
    except InputError:
        raise
    except _FAILURES as error:
        count, channels, height, width = pixels.shape
        raise InputError(
            f"The model fails on {channels}-channel images of {height}x{width} pixels, in a batch of {count}: "
            f"{str(error).rstrip('.')}. load_images(..., model=model) fits images to a model whose size is known."
        ) from error


@torch.no_grad()
def _steadiness(plain: Pipeline, probe: Tensor, draws: DrawWatch) -> tuple[bool, bool, bool]:
    """Whether the network is random, whether it depends on the batch, and whether it fails on a batch of one."""

    def watched(pixels: Tensor) -> Tensor:
        return draws.run(partial(plain, pixels))

    def replayed(pixels: Tensor) -> Tensor:
        with draws.undone():
            return plain(pixels)

    # Two faint images, with one between them that is dull, and then one that sets every statistic of the batch.
    first, last = 0.3 + 0.4 * probe[:1], 0.1 + 0.4 * probe[1:]
    quiet, loud = (torch.cat([first, each, last]) for each in (0.4 + 0.1 * probe[1:], 2.5 * probe[:1].sqrt() - 1))
    counters = _counters(plain)
    among_quiet = _refusing_failure(partial(watched, quiet), quiet)
    try:
        among_loud = watched(loud)
    except _FAILURES:
        # Only the noise of smoothing leaves [0, 1], and a network may insist on that range.
        among_loud = _refusing_failure(partial(watched, loud.clamp_(0, 1)), loud)
    varies = _differ(among_quiet[::2], among_loud[::2])
    if _counters(plain) != counters:
        # It counts its calls, and may act on every tenth.
        varies |= any(_differ(among_quiet, watched(quiet)) for _ in range(_PASSES_IF_COUNTED))
        is_erratic = varies and any(_differ(replayed(quiet), replayed(quiet)) for _ in range(_PASSES_IF_COUNTED))
    else:
        is_erratic = False
    depends = False
    if varies or draws.has_drawn:
        among_quiet = replayed(quiet)
        is_erratic = is_erratic or _differ(among_quiet, replayed(quiet))
        if is_erratic and _remembers(plain, quiet, loud, draws):
            raise InputError(_ADAPTS)
        # How much is drawn for one image can shift the draws for those after it.
        rows = slice(1) if draws.has_drawn else slice(None, None, 2)
        depends = _gradient_crosses(plain, loud) if is_erratic else _differ(among_quiet[rows], replayed(loud)[rows])
    is_random = draws.has_drawn or is_erratic
    try:
        alone = plain(first)
    except _FAILURES:
        return is_random, depends, True
    if alone.shape != among_quiet[:1].shape or (alone.isnan().any() and not among_quiet.isnan().any()):
        return is_random, depends, True
    # Kernels change with the size of the batch, so only a plain difference on both images counts.
    rounding = max(1e-2, 20 * torch.finfo(plain.scale.dtype).eps)
    if not is_random and _differ(among_quiet[:1], alone, rounding):
        depends = depends or _differ(among_quiet[2:], plain(last), rounding)
    return is_random, depends, False


def _differ(first: Tensor, second: Tensor, share: float = 1e-5) -> bool:
    # Accelerators can reorder a sum from one call to the next, which is no difference.
    first, second = (each.nan_to_num(posinf=0.0, neginf=0.0) for each in (first, second))
    return bool((first - second).abs().max() > share * first.abs().max())


def _counters(plain: Pipeline) -> list[int]:
    return [value for layer in plain.modules() for value in vars(layer).values() if type(value) is int]


def _remembers(plain: Pipeline, quiet: Tensor, loud: Tensor, draws: DrawWatch) -> bool:
    """Whether copies agree after the same batch, and disagree after different ones."""

    def after(earlier: Tensor) -> Tensor:
        fresh = private_copy(plain)
        with draws.undone():
            fresh(earlier)
            return fresh(quiet)

    usual = after(quiet)
    return _differ(usual, after(loud)) and not any(_differ(usual, after(quiet)) for _ in range(3))


def _gradient_crosses(plain: Pipeline, batch: Tensor) -> bool:
    """For a network whose passes cannot be repeated: whether one image's output has a slope in the others."""
    with suppress(*_FAILURES):
        return bool(_slope(plain, batch, slice(1))[1][1:].nan_to_num().any())
    return False


def _slope(plain: Pipeline, pixels: Tensor, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
    """The logits, and the gradient of some rows' odds."""
    with torch.enable_grad():
        pixels = pixels.clone().requires_grad_()
        logits = plain(pixels)
        if not logits.requires_grad:
            return logits, torch.zeros_like(pixels)
        return logits.detach(), torch.autograd.grad(_odds(logits[rows]), pixels, materialize_grads=True)[0]


def _odds(logits: Tensor) -> Tensor:
    return log_odds(logits, logits.new_zeros(len(logits), dtype=torch.long)).sum()


def _switch_gradients_on(plain: Pipeline, probe: Tensor, draws: DrawWatch) -> None:
    """Keep the network's `no_grad` only where it hides nothing, or is there to give a better gradient."""
    as_written, forced = plain.handling, replace(plain.handling, switches_off=True)
    probe = 0.1 + 0.8 * probe

    def logits_at(pixels: Tensor) -> Tensor:
        with draws.undone(), torch.no_grad():
            return plain(pixels)

    def gradient_with(handling: Handling) -> Tensor | None:
        plain.handling = handling
        with suppress(*_FAILURES), draws.undone():
            logits, gradient = _slope(plain, probe)
            return None if _differ(expected, logits, 1e-2) and not draws.has_drawn else gradient.nan_to_num()
        return None

    def gain(gradient: Tensor) -> Tensor:
        step = gradient.sign() * 4 / 255
        return _odds(logits_at(probe + step)) - _odds(logits_at(probe - step))

    expected = logits_at(probe)
    true, written = gradient_with(forced), gradient_with(as_written)
    if true is None or (written is not None and not _differ(true, written)):
        return
    # A straight-through estimator hides a rounding on purpose, and the true gradient of that is zero.
    if written is None or not written.any() or (true.any() and gain(written) <= 2 * gain(true).abs()):
        plain.handling = forced
