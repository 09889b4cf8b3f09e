"""Whether a network's answer for an image depends on anything else: chance, its batch, or earlier batches."""

from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.pipeline import Pipeline, private_copy
from explorer.core.probing import differ, refusing_failure, slope
from explorer.core.randomness import DrawWatch

ADAPTS = (
    "The model changes itself as it runs, as in test-time adaptation, so its answer for an image depends on the rest "
    "of the batch and on earlier batches. Switch the adaptation off, or give the model as it is after adapting."
)
_PASSES_IF_COUNTED = 32


class Steadiness:
    """Two faint images go through twice: around a dull one, and around one that sets the batch's every statistic."""

    def __init__(self, plain: Pipeline, probe: Tensor, draws: DrawWatch) -> None:
        self._plain, self._draws = plain, draws
        first, last, glaring = 0.3 + 0.4 * probe[:1], 0.1 + 0.4 * probe[1:], 2.5 * probe[:1].sqrt() - 1
        # Smoothing's noise leaves [0, 1] too. On a GPU, an index made from such a pixel could end the whole process.
        glaring = glaring if probe.is_cpu else glaring.clamp(0, 1.001)
        self._quiet, self._loud = (torch.cat([first, each, last]) for each in (0.4 + 0.1 * probe[1:], glaring))
        self.is_random = self.depends_on_batch = self.fails_alone = False
        with refusing_failure(self._quiet), torch.no_grad():
            self._try_alone(self._try_in_company())
        if self.depends_on_batch and self.fails_alone:
            raise InputError(
                "The model's output for an image depends on the rest of the batch, and it fails on a batch of one, so "
                "no image has an answer of its own. BatchNorm without running statistics does this: give it some."
            )

    def _try_in_company(self) -> Tensor:
        """Returns the answers for the quiet batch."""
        counters, quiet = self._counters(), self._watched(self._quiet)
        try:
            loud = self._watched(self._loud)
        except Exception:  # A network may insist on [0, 1], and say so in any way.
            loud = self._watched(self._loud.clamp_(0, 1))
        # A network that counts its calls may act on every tenth.
        repeats = 1 if self._counters() == counters else _PASSES_IF_COUNTED
        if repeats == 1 and not self._draws.has_drawn and not differ(quiet[::2], loud[::2]):
            return quiet
        quiet = self._replayed(self._quiet)
        is_erratic = any(differ(quiet, self._replayed(self._quiet)) for _ in range(repeats))
        if is_erratic and self._remembers():
            raise InputError(ADAPTS)
        self.is_random = self._draws.has_drawn or is_erratic
        # How much is drawn for one image can shift the draws for those after it.
        rows = slice(1) if self.is_random else slice(None, None, 2)
        self.depends_on_batch = (
            self._gradient_crosses() if is_erratic else differ(quiet[rows], self._replayed(self._loud)[rows])
        )
        return quiet

    def _try_alone(self, in_company: Tensor) -> None:
        try:
            alone = self._answers(self._quiet[:1])
        except Exception:  # It is the user's code, and can fail in any way.
            self.fails_alone = True
            return
        self.fails_alone = alone.shape != in_company[:1].shape or bool(alone.isnan().any() > in_company.isnan().any())
        # Kernels change with the size of the batch, so only a plain difference on both images counts.
        rounding = max(1e-2, 20 * torch.finfo(self._plain.scale.dtype).eps)
        if not (self.fails_alone or self.is_random) and differ(in_company[:1], alone, rounding):
            self.depends_on_batch |= differ(in_company[2:], self._answers(self._quiet[2:]), rounding)

    def _answers(self, pixels: Tensor, plain: Pipeline | None = None) -> Tensor:
        """Logits that were taken from behind the output do not show what the network does after them."""
        plain = self._plain if plain is None else plain
        if plain.ending is None or plain.ending.layout is None:
            return plain(pixels)
        return torch.cat([plain(pixels), plain.scores(pixels).float()], 1)

    def _watched(self, pixels: Tensor) -> Tensor:
        return self._draws.run(partial(self._answers, pixels))

    def _replayed(self, pixels: Tensor) -> Tensor:
        with self._draws.undone():
            return self._answers(pixels)

    def _counters(self) -> list[int]:
        return [value for layer in self._plain.modules() for value in vars(layer).values() if type(value) is int]

    def _remembers(self) -> bool:
        """Whether copies agree after the same batch, and disagree after different ones."""

        def after(earlier: Tensor) -> Tensor:
            fresh = private_copy(self._plain)
            with self._draws.undone():
                fresh(earlier)
                return self._answers(self._quiet, fresh)

        usual = after(self._quiet)
        return differ(usual, after(self._loud)) and not any(differ(usual, after(self._quiet)) for _ in range(3))

    def _gradient_crosses(self) -> bool:
        """For a network whose passes cannot be repeated: whether one image's output has a slope in the others."""
        with suppress(RuntimeError):
            return bool(slope(self._plain, self._loud, slice(1))[1][1:].nan_to_num().any())
        return False
