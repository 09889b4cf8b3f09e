"""What `evaluate` says of masked gradients: what it overcame, apart from what leaves its number in doubt."""

from torch import Tensor

from explorer.attacks.boundary_walk import faded
from explorer.attacks.losses import margin_loss
from explorer.attacks.pgd import pgd
from explorer.attacks.sanity_checks import of_gradients
from explorer.attacks.state import AttackState
from explorer.core.progress import Run

_UNMASKING_STAGES = ("boundary walk", "shaken PGD", "FAB", "Square")
# Any stage wins a close call now and then. More than this many images, and this fraction of them, is a finding.
_FEW_IMAGES, _FEW_FRACTION = 2, 0.02


def survive_a_huge_budget(state: AttackState) -> Run[Tensor]:
    """Which images resist gradient descent that may replace the whole image. None should."""
    yield from pgd(state.unfinished(), 30, 0.1, margin_loss, faded(state.clean, 1))
    return ~state.fooled


def overcome(found_by: list[str]) -> list[str]:
    count = sum(map(found_by.count, _UNMASKING_STAGES))
    if count <= max(_FEW_IMAGES, _FEW_FRACTION * len(found_by)):
        return []
    return [
        f"Found and overcome: {count:,} images resisted gradient descent from nearby, and fell to the stages for "
        "masked gradients. They count as broken here, and PGD alone would overstate this model."
    ]


def remaining_signs(found_by: list[str], zero_gradient: Tensor, unmoved: Tensor) -> list[str]:
    """`zero_gradient` marks survivors with no gradient nearby, and none that led to the boundary from afar."""
    signs = of_gradients(zero_gradient, "they were also attacked past the preprocessing and by random search.")
    if count := found_by.count("BPDA"):
        signs.append(
            f"{count} of the images fell only once the preprocessing was bypassed: it masks gradients. "
            "An attack that is written for it may break more."
        )
    if (count := found_by.count("Square")) > max(_FEW_IMAGES, _FEW_FRACTION * len(found_by)):
        signs.append(
            f"A black-box attack broke {count} of the images that no white-box attack could. "
            "Gradients are masked, and the true robust accuracy may be lower still."
        )
    if count := int(unmoved.sum()):
        signs.append(
            f"Even a huge budget, enough to replace the image, left {count} of the images tried unbroken by gradient "
            "descent. The gradients mislead, or the model ignores its input."
        )
    return signs
