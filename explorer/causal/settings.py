"""The options of `causal_effects` and `attributions`."""

from dataclasses import dataclass

from explorer.core.options import Settings, option


@dataclass(frozen=True, kw_only=True)
class EffectSettings(Settings):
    exact: bool = option(True, "Remove each patch in turn. Otherwise estimate all effects from one gradient.")
    patch_size: int | None = option(None, "Side of an occluded square: 1/14 of the image, at least 4.", low=1)


@dataclass(frozen=True, kw_only=True)
class AttributionSettings(Settings):
    method: str = option("integrated-gradients", "Captum's method.", of=("integrated-gradients", "grad-cam"))
