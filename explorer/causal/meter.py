"""Measuring the effects of one image's regions, exactly or from one gradient."""

import math

import torch
from torch import Tensor

from explorer.causal.interventions import TokenRemoval, choose_intervention, logits_from
from explorer.causal.settings import EffectSettings
from explorer.core.device import full_precision
from explorer.core.errors import InputError
from explorer.core.runner import Runner, input_gradient
from explorer.core.scores import log_odds


class EffectMeter:
    """A region is a square of patches. `image` is (1, C, H, W), and `explained` holds its one class."""

    def __init__(self, runner: Runner, settings: EffectSettings) -> None:
        self.intervention, self.measure = choose_intervention(runner, settings.patch_size), settings.measure
        rows, columns = (torch.arange(each, device=runner.device) // settings.region for each in self.intervention.grid)
        self.grid = int(rows[-1]) + 1, int(columns[-1]) + 1
        if math.prod(self.grid) < 2:
            raise InputError("The image must hold at least two regions. Use a smaller region.")
        self.region_of_patch = (rows[:, None] * self.grid[1] + columns).flatten()
        self.regions = torch.arange(math.prod(self.grid), device=runner.device)
        self.region_size = [settings.region * each for each in self.intervention.patch_size]
        self.step_size = max(runner.chunk_size, 4)
        """How many regions to measure between two reports of progress."""

    def _score(self, logits: Tensor, explained: Tensor) -> Tensor:
        odds = log_odds(logits, explained.expand(len(logits)))
        return odds if self.measure == "log-odds" else odds.sigmoid()

    def exact(self, image: Tensor, logits: Tensor, explained: Tensor, regions: Tensor) -> Tensor:
        inside = self.region_of_patch == regions[:, None]
        if isinstance(self.intervention, TokenRemoval):
            # Captum would run the whole image again for each few regions, which is dear for a large ViT.
            return self._score(logits, explained) - self._score(
                logits_from(self.intervention, image, ~inside), explained
            )
        from captum.attr import FeatureAblation

        def forward(switches: Tensor) -> Tensor:
            return self._score(logits_from(self.intervention, image, 1 - (1 - switches) @ inside.float()), explained)

        return FeatureAblation(forward).attribute(image.new_ones(1, len(regions)), perturbations_per_eval=len(regions))[
            0
        ]

    def first_order(self, image: Tensor, explained: Tensor) -> Tensor:
        with torch.enable_grad(), full_precision(image.device):
            logits, patches = self.intervention.softened(image)
            score = self._score(logits, explained)
            slopes = input_gradient(score, patches)
            effects = slopes.new_zeros(len(self.regions)).index_add_(0, self.region_of_patch, slopes)
            # The gradient has what a patch does to the other tokens. A head that pools also loses the token itself.
            if isinstance(self.intervention, TokenRemoval) and self.intervention.pools_patches:
                without = self.intervention.left_out_of_pooling(image, self.region_of_patch != self.regions[:, None])
                effects += score.detach() - self._score(without, explained)
        return effects
