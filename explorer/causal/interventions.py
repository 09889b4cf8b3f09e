"""Two ways to take patches away from an image: remove their tokens, or paint over them."""

import math
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.errors import InputError
from explorer.core.hooks import forward_hook
from explorer.core.runner import Runner
from explorer.models.tokens import PatchTokens, find_patch_tokens

# Values in a batch of whole sequences, of which only the head makes anything.
_HEAD_BATCH_VALUES = 1 << 23


class Intervention(Protocol):
    """Patches are numbered row by row."""

    name: str
    runner: Runner
    grid: tuple[int, int]
    patch_size: tuple[int, int]

    def logits(self, images: Tensor, visible: Tensor) -> Tensor:
        """One batch's logits from the visible patches alone: a row of the mask for each image, or many for one."""

    def softened(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """One image's logits, and a leaf with a number for each patch whose gradient estimates its effect."""


class TokenRemoval:
    name = "token removal"

    def __init__(self, runner: Runner, tokens: PatchTokens) -> None:
        self.runner, self.tokens, self.patch_size = runner, tokens, tokens.patch_size
        self.grid = tokens.grid(runner.shape)
        self.pools_patches = self._reads_patches()

    def _reads_patches(self) -> bool:
        """Tried, and not read from the ViT's settings, since a user's own head may pool what the ViT's would not."""

        def spoil(_: Tensor, tokens: Tensor) -> Tensor:
            return F.pad(tokens[:, : self.tokens.prefix_count], (0, 0, 0, 1), value=math.nan)

        grey = torch.full((1, *self.runner.shape), 0.5, device=self.runner.device)
        one_patch = grey.new_zeros(1, 1, dtype=torch.long)
        with torch.no_grad(), self.tokens.keeping(one_patch), forward_hook(self.tokens.last_block, spoil):
            return bool(self.runner(grey).isnan().any())

    def _skipping_unread(self, patch_count: int) -> AbstractContextManager[None]:
        return nullcontext() if self.pools_patches else self.tokens.skipping_unread(patch_count)

    def logits(self, images: Tensor, visible: Tensor) -> Tensor:
        counts = visible.sum(1)
        logits = images.new_empty(len(visible), self.runner.class_count)
        # Sequences in a batch must have one length.
        for count in counts.unique().tolist():
            rows = counts == count
            kept = visible[rows].nonzero()[:, 1].view(int(rows.sum()), count)
            with self.tokens.keeping(kept), self._skipping_unread(count):
                logits[rows] = self.runner(images if len(images) == 1 else images[rows])
        return logits

    def softened(self, image: Tensor) -> tuple[Tensor, Tensor]:
        log_weights = image.new_zeros(math.prod(self.grid), requires_grad=True)
        with self.tokens.weighting(log_weights), self._skipping_unread(len(log_weights)):
            return self.runner(image), log_weights

    def left_out_of_pooling(self, image: Tensor, visible: Tensor) -> Tensor:
        """One image's logits when the blocks see it whole and the head only the visible patches, for each row.

        Whatever the pooling is, it is run and not differentiated: a maximum's gradient says nothing of the runner-up.
        """
        outputs: list[Tensor] = []
        with torch.no_grad():
            with forward_hook(self.tokens.last_block, lambda _, output: outputs.append(output[0].clone())):
                whole = self.runner(image)
            tokens, kept = outputs[-1], F.pad(visible, (self.tokens.prefix_count, 0), value=True)

            def head(rows: Tensor) -> Tensor:
                with self.tokens.ending_with(tokens[rows.nonzero()[:, 1].view(len(rows), -1)]):
                    return self.runner(image)

            drift = (head(torch.ones_like(kept[:1])) - whole).abs().max()
            if drift > 1e-2 * whole.abs().max() and not self.runner.is_random:
                raise InputError("This ViT's head reads more than its last block, so only exact=True works on it.")
            logits, counts = whole.new_empty(len(kept), whole.shape[1]), kept.sum(1)
            for count in counts.unique():
                batches = kept[counts == count].split(max(1, _HEAD_BATCH_VALUES // tokens.numel()))
                logits[counts == count] = torch.cat([head(each) for each in batches])
        return logits


class Occlusion:
    """Paints a square with the image's mean colour. The network sees the square, so this is not a removal."""

    name = "occlusion"

    def __init__(self, runner: Runner, side: int) -> None:
        self.runner, self.patch_size = runner, (side, side)
        self.grid = math.ceil(runner.shape[1] / side), math.ceil(runner.shape[2] / side)

    def logits(self, images: Tensor, visible: Tensor) -> Tensor:
        return self.runner(torch.lerp(images.mean((2, 3), keepdim=True), images, pixel_mask(self, visible)))

    def softened(self, image: Tensor) -> tuple[Tensor, Tensor]:
        visible = image.new_ones(math.prod(self.grid), requires_grad=True)
        return self.logits(image, visible[None]), visible


def pixel_mask(intervention: Intervention, patches: Tensor) -> Tensor:
    """(N, 1, H, W) from a number for each patch. A border that no patch covers gets 0."""
    mask = F.interpolate(patches.float().view(-1, 1, *intervention.grid), scale_factor=intervention.patch_size)
    _, height, width = intervention.runner.shape
    return F.pad(mask, (0, width - mask.shape[3], 0, height - mask.shape[2]))


def logits_from(intervention: Intervention, images: Tensor, visible: Tensor) -> Tensor:
    """As `Intervention.logits`, for any number of rows, without gradients."""

    def work(rows: slice) -> tuple[Tensor]:
        with torch.no_grad():
            return (intervention.logits(images if len(images) == 1 else images[rows], visible[rows]),)

    return intervention.runner.in_batches(work, len(visible))[0]


def choose_intervention(runner: Runner, patch_size: int | None = None) -> Intervention:
    """Token removal wherever it is exact, and occlusion elsewhere."""
    # Tokens are removed from a batch as it was given, and some networks are given other batches.
    is_regrouped = runner.plain.handling.singly or runner.plain.handling.doubled
    tokens = None if is_regrouped else find_patch_tokens(runner.fast)
    if tokens is not None and patch_size not in (None, tokens.patch_size[0]):
        raise InputError(f"This ViT's patches are {tokens.patch_size[0]} pixels wide. Use region to remove several.")
    shorter = min(runner.shape[1:])
    side = patch_size or max(1, min(max(4, shorter // 14), shorter // 2))
    chosen: Intervention = Occlusion(runner, side)
    if tokens is not None:
        # A head that lays the tokens out as a grid cannot do without one, and fails on the trial with a single patch.
        with suppress(RuntimeError):
            chosen = TokenRemoval(runner, tokens)
    if math.prod(chosen.grid) < 2:
        raise InputError("The image must hold at least two patches. Use a smaller patch_size.")
    return chosen
