"""Two ways to take a patch away from one image: remove its token, or paint over it."""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.device import full_precision
from explorer.core.errors import InputError
from explorer.core.runner import Runner, input_gradient
from explorer.core.scores import log_odds
from explorer.models.tokens import PatchTokens, find_patch_tokens


class Intervention(Protocol):
    """`image` is (1, C, H, W), and `explained` holds its one class. Effects are falls in that class's log-odds."""

    name: str
    grid: tuple[int, int]
    patch_size: tuple[int, int]

    def effects(self, image: Tensor, logits: Tensor, explained: Tensor, patches: Tensor) -> Tensor:
        """The exact effects of some patches, numbered row by row."""

    def first_order(self, image: Tensor, explained: Tensor) -> Tensor:
        """An estimate for all patches, from one gradient."""


class TokenRemoval:
    name = "token removal"

    def __init__(self, runner: Runner, tokens: PatchTokens) -> None:
        self.runner, self.tokens, self.patch_size = runner, tokens, tokens.patch_size
        self.grid = tokens.grid(runner.shape)

    def effects(self, image: Tensor, logits: Tensor, explained: Tensor, patches: Tensor) -> Tensor:
        others = torch.arange(math.prod(self.grid) - 1, device=patches.device)
        kept = others + (others >= patches[:, None])

        def without(rows: slice) -> tuple[Tensor]:
            with torch.no_grad(), self.tokens.keeping(kept[rows]):
                return (self.runner(image),)

        (removed,) = self.runner.in_batches(without, len(patches))
        return log_odds(logits, explained) - log_odds(removed, explained.expand(len(patches)))

    def first_order(self, image: Tensor, explained: Tensor) -> Tensor:
        log_weights = image.new_zeros(math.prod(self.grid), requires_grad=True)
        with torch.enable_grad(), full_precision(image.device), self.tokens.weighting(log_weights):
            return input_gradient(log_odds(self.runner(image), explained), log_weights)


class Occlusion:
    """Paints a square with the image's mean colour. The network sees the square, so this is not a removal."""

    name = "occlusion"

    def __init__(self, runner: Runner, side: int) -> None:
        self.runner, self.patch_size = runner, (side, side)
        self.grid = math.ceil(runner.shape[1] / side), math.ceil(runner.shape[2] / side)

    def _log_odds(self, image: Tensor, explained: Tensor, visible: Tensor) -> Tensor:
        mask = F.interpolate(visible.view(-1, 1, *self.grid), scale_factor=self.patch_size[0])
        painted = torch.lerp(image.mean((2, 3), keepdim=True), image, mask[..., : image.shape[2], : image.shape[3]])
        logits = self.runner(painted) if visible.requires_grad else self.runner.logits(painted)
        return log_odds(logits, explained.expand(len(logits)))

    def effects(self, image: Tensor, logits: Tensor, explained: Tensor, patches: Tensor) -> Tensor:
        from captum.attr import FeatureAblation

        def forward(switches: Tensor) -> Tensor:
            visible = switches.new_ones(len(switches), math.prod(self.grid))
            return self._log_odds(image, explained, visible.index_copy(1, patches, switches))

        all_on = image.new_ones(1, len(patches))
        return FeatureAblation(forward).attribute(all_on, perturbations_per_eval=len(patches))[0]

    def first_order(self, image: Tensor, explained: Tensor) -> Tensor:
        visible = image.new_ones(math.prod(self.grid), requires_grad=True)
        with torch.enable_grad(), full_precision(image.device):
            return input_gradient(self._log_odds(image, explained, visible), visible)


def choose_intervention(runner: Runner, patch_size: int | None) -> Intervention:
    """Token removal wherever it is exact, and occlusion elsewhere."""
    tokens = find_patch_tokens(runner.fast)
    if tokens is not None and patch_size not in (None, tokens.patch_size[0]):
        raise InputError(f"This ViT's patches are {tokens.patch_size[0]} pixels wide; patch_size is for occlusion.")
    shorter = min(runner.shape[1:])
    side = patch_size or max(1, min(max(4, shorter // 14), shorter // 2))
    chosen = Occlusion(runner, side) if tokens is None else TokenRemoval(runner, tokens)
    if math.prod(chosen.grid) < 2:
        raise InputError("The image must hold at least two patches. Use a smaller patch_size.")
    return chosen
