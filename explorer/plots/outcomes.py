"""What an attack and its reversal did to one image, in words."""

from explorer.attacks.result import AttackResult
from explorer.data.image_set import ImageSet
from explorer.plots import cards
from explorer.plots.tiles import Tile, attack_tiles, reversal_tiles
from explorer.reversal.result import ReversalResult

_UNAWARE = "This attack did not know about the reversal. The Reverse page's table has one that does."


def of_attack(attack: AttackResult) -> str:
    label, (prediction,) = attack.classes[attack.labels[0]], attack.class_names(attack.predictions)
    target = None if attack.targets is None else attack.classes[attack.targets[0]]
    if attack.targets is not None and attack.targets[0] == attack.labels[0]:
        return f"the target, {target}, is this image's own label, so there is nothing to achieve. Choose another."
    if attack.already_wrong[0]:
        return f"the model already missed this {label}, so it does not count as a success."
    if not attack.within_budget[0]:
        return "it is over budget, so it does not count as a success."
    if attack.success[0]:
        return f"it succeeds, turning {label} into {prediction}."
    says = f"the model still says {label}" if prediction == label else f"the model says {prediction or 'nothing'}"
    return f"it fails, and {says}." if target is None else f"it does not reach its target, {target}: {says}."


def of_reversal(reversal: ReversalResult) -> str:
    was_right = reversal.given_logits[0].argmax() == reversal.labels[0]
    if reversal.predictions[0] == reversal.labels[0]:
        return "the label is kept." if was_right else "the label comes back."
    return "it spoils a right answer." if was_right else "the label does not come back."


def cancellation(reversal: ReversalResult, step: int) -> str:
    origins = cards.paragraph(f"Image {reversal.names[0]}. {reversal.given_origin}. {reversal.origin}.", "muted")
    cosine, left = reversal.cancellation(step) if reversal.clean is not None else (None, None)
    if cosine is None or left is None or cosine.isnan().any():
        return origins
    text = (
        f"The reversal's cosine with the attack's opposite is {cosine[0]:.2f}, and the image lies {left[0]:.2f} times "
        "as far from the clean one as the attack put it. An exact undoing would give 1 and 0."
    )
    return cards.paragraph(text) + origins


def _without_reversal(text: str) -> list[Tile]:
    return [Tile("Reversal", None, is_difference=True), Tile("Reversed", None, text)]


def clean_alone(images: ImageSet, index: int) -> str:
    attacked = [Tile("Attack", None, is_difference=True), Tile("Adversarial", None, "…")]
    return cards.tile_row([Tile("Clean", images.images[index]), *attacked, *_without_reversal("…")])


def side_by_side(attack: AttackResult, reversal: ReversalResult | None, in_its_place: str) -> str:
    following = _without_reversal(in_its_place) if reversal is None else reversal_tiles(reversal, 0)[1:]
    return (
        cards.tile_row([*attack_tiles(attack, 0), *following])
        + cards.paragraph(f"{attack.model_name}, on image {attack.names[0]}.", "muted")
        + cards.paragraph(f"{attack.origin}: {of_attack(attack)}")
        + ("" if reversal is None else cards.paragraph(f"{reversal.origin}: {of_reversal(reversal)}"))
        + ("" if reversal is None else cards.paragraph(_UNAWARE, "muted"))
        + ("" if attack.labelled else cards.paragraph("With no label, the clean prediction stands in.", "muted"))
    )


def at_step(reversal: ReversalResult, step: int) -> str:
    return cards.tile_row(reversal_tiles(reversal, 0, step))
