"""A model's card, in words."""

import math
from typing import Any

from explorer.core.rates import Rate
from explorer.threats.norms import describe_budget
from explorer.training.settings import applies


def validation_count(card: dict[str, Any]) -> int:
    fraction = card.get("validation", 0)
    return math.ceil(round(card.get("training_images", 0) * fraction / (1 - fraction), 6))


def describe_card(card: dict[str, Any]) -> list[str]:
    """How the model was trained, and what was then measured on test images."""
    if "history" not in card:
        return []
    seconds = sum(each["seconds"] for each in card["history"])
    data = f" of {card['data']}" if card.get("data") else ""
    trained = (
        f"{card['method']} training on {card['training_images']:,} images{data}, with seed {card['seed']}: "
        f"{len(card['history'])} of {card.get('epochs_asked', card['epochs'])} epochs, in {seconds:,.0f} s."
    )
    trained += f" Settings: {', '.join(settings)}." if (settings := _settings_of_the_method(card)) else ""
    before = [f"Before that, {each}" for each in describe_card(card.get("started_from", {}) | {"measured": {}})]
    return [trained, *before, *(f"{name}: {Rate(*counts)}" for name, counts in card.get("measured", {}).items())]


def _settings_of_the_method(card: dict[str, Any]) -> list[str]:
    names = (
        "eps",
        "steps",
        "target",
        "clean_weight",
        "adversarial_weight",
        "pairing_weight",
        "pair",
        "sigma",
        "consistency",
    )
    return [
        describe_budget(card["norm"], value)
        if name == "eps"
        else f"{name.replace('_', ' ')} {value:{'' if isinstance(value, str) else '.4g'}}"
        for name in names
        if (value := card.get(name)) is not None and applies(name, card["method"])
    ]
