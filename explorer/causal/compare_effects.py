"""`compare_effects`: the paper's three findings, tested over a whole set."""

from typing import Any

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.causal import metrics
from explorer.causal.effects import run_effects
from explorer.causal.settings import EffectSettings, RegionSettings
from explorer.core.errors import InputError
from explorer.core.lazy import blocks, digest
from explorer.core.progress import Run, stage
from explorer.core.rates import Mean
from explorer.core.result import ImageResult, Result
from explorer.data.load import load_images
from explorer.models.load import ModelSource

STAGES = ("Clean", "Attacked", "Reversed")
# For each measure: the finding that it speaks to, and whether an attack should raise it (1) or lower it (-1).
MEASURES = {
    "Sparsity (mS)": ("sparser", 1),
    "Share of patches in support": ("sparser", -1),
    "Total variation (mTV)": ("rougher", 1),
    "Scaled total variation": ("rougher", 1),
    "Neighbours of opposite sign": ("rougher", 1),
    "Texture rank of the support": ("more textured", 1),
}


class EffectComparison(Result):
    """Numbers only, for the images on which the attack succeeded. Every map is exact."""

    kind = "effect-comparison"

    origins: list[str]
    intervention: str
    effects: Tensor
    """(stages, images, rows, columns), each for the class that is predicted at that stage."""
    textures: Tensor
    """(images, rows, columns), of the clean images: an attack adds texture everywhere."""

    @property
    def stages(self) -> tuple[str, ...]:
        return STAGES[: len(self.effects)]

    def values(self, measure: str) -> dict[str, Tensor]:
        """For each stage, the measure of each image."""
        functions = (
            metrics.sparsity,
            metrics.supporting_share,
            metrics.total_variation,
            metrics.scaled_variation,
            metrics.sign_changes,
            lambda effects: metrics.texture_of_support(effects, self.textures),
        )
        return dict(zip(self.stages, map(functions[list(MEASURES).index(measure)], self.effects), strict=True))

    def change(self, measure: str) -> Mean:
        """What the attack does to the measure, paired by image."""
        values = self.values(measure)
        return Mean.of(values["Attacked"] - values["Clean"])

    def verdict(self, measure: str) -> str:
        (finding, direction), change = MEASURES[measure], self.change(measure)
        if not abs(change.value) > change.spread:
            return f"{finding}: not shown"
        return f"{finding}: {'holds' if direction * change.value > 0 else 'the opposite'}"

    def table(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            [
                name,
                *(f"{Mean.of(each):.3f}" for each in self.values(name).values()),
                f"{self.change(name):+.3f}",
                self.verdict(name),
            ]
            for name in MEASURES
        ]
        return ["", *self.stages, "Attacked − clean", "The paper's finding"], rows

    def summary(self) -> list[str]:
        title = (
            f"Effects on {self.settings['measure']} by {self.intervention} in {self.model_name}, for "
            f"{len(self.textures):,} successes of {self.origins[0]}; means with 95% intervals"
        )
        header, rows = self.table()
        lines = (
            ", ".join(f"{name.lower()} {cell}" for name, cell in zip(header[1:-1], row[1:-1], strict=True))
            for row in rows
        )
        return [
            title,
            *(f"{row[0]}: {line}; {row[-1]}" for row, line in zip(rows, lines, strict=True)),
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        count = len(self.textures)
        stages = {
            "image": list(range(count)) * len(self.stages),
            "stage": [each for each in self.stages for _ in range(count)],
        }
        return stages | {name: torch.cat(list(self.values(name).values())) for name in MEASURES}


def run_effect_comparison(
    model: ModelSource, attack: AttackResult, settings: RegionSettings, *, reversal: ImageResult | None = None
) -> Run[EffectComparison]:
    """The sparsity, roughness and texture of exact maps are measured, for the attack's successes."""
    if not isinstance(attack, AttackResult):
        raise InputError("compare_effects needs the result of an attack that succeeded on some images.")
    if (count := int(attack.success.sum())) < 2:
        raise InputError(f"Too few images were fooled: raise the budget. The attack fooled {count} of {len(attack)}.")
    if reversal is not None and digest(getattr(reversal, "given", attack.clean)) != digest(attack.images):
        raise InputError("reversal must be the result of reverse on this very attack.")
    results = [attack.before_attack(), attack, *([] if reversal is None else [reversal])]
    maps = []
    for place, each in enumerate(results):
        run = run_effects(model, load_images(each)[attack.success], EffectSettings(**settings.as_dict()))
        maps.append((yield from stage(run, place / len(results), 1 / len(results))))
    clean, grid = maps[0], maps[0].effects.shape[1:]
    return EffectComparison(
        settings=settings.as_dict(),
        model_name=clean.model_name,
        model_hash=clean.model_hash,
        data_source=attack.data_source,
        data_count=len(attack),
        fast_path=clean.fast_path,
        origins=[each.origin for each in results[1:]],
        intervention=clean.intervention,
        effects=torch.stack([each.effects for each in maps]),
        textures=torch.cat([metrics.texture(each, clean.patch_size, grid) for each in blocks(clean.images)]),
    )
