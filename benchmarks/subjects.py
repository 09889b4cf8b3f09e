"""The models and budgets on which `evaluate` is compared with AutoAttack."""

import runpy
from pathlib import Path

import explorer as ex
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet
from explorer.models.load import bundled_models

IMAGE_COUNT = 200
_DIGITS = (("linf", 0.2), ("linf", 0.3), ("l2", 1.5), ("l2", 2.0))
_SMALL = (("linf", 2 / 255), ("linf", 4 / 255), ("l2", 0.25), ("l2", 0.5))
# The cascade's settings were chosen on these, with training images.
TUNED_ON = {
    "mnist-fast": _DIGITS,
    "mnist-convex": (("linf", 0.2), ("linf", 0.3), ("l2", 1.0), ("l2", 1.5)),
    "mnist-pgd": _DIGITS,
    "cifar10-sdp": _SMALL,
    "cifar10-robust": (("linf", 8 / 255), ("linf", 12 / 255), ("l2", 0.5), ("l2", 1.0)),
}
HELD_OUT = {
    "mnist-sdp": _DIGITS,
    "mnist-mixed-pgd": _DIGITS,
    "mnist-alp": _DIGITS,
    "cifar10-sigmoid": _SMALL,
    "cifar10-convex-l2": _SMALL,
}
BUDGETS = TUNED_ON | HELD_OUT


def load_subject(name: str, data: Path) -> tuple[Classifier, ImageSet]:
    """The model, and the first test images of its set."""
    source = name if name in bundled_models() else runpy.run_path(str(data / "models/published.py"))["load"](name)
    return ex.load_model(source, device="cpu"), ex.load_images(data / name.partition("-")[0], limit=IMAGE_COUNT)
