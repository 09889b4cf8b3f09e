"""The models and budgets on which `evaluate` is compared with AutoAttack."""

from dataclasses import dataclass
from pathlib import Path

import explorer as ex
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

CACHE = Path(__file__).with_name("cache")
IMAGE_COUNT = 200


@dataclass(frozen=True)
class Subject:
    model_name: str
    norm: str
    eps: float

    def load(self, data: str) -> tuple[Classifier, ImageSet]:
        images = ex.load_images(Path(data) / self.model_name.partition("-")[0], limit=IMAGE_COUNT)
        return ex.load_model(self.model_name, device="cpu"), images


SUBJECTS = {
    "cifar10-robust": Subject("cifar10-robust", "linf", 8 / 255),
    **{name: Subject(name, "linf", 0.3) for name in ("mnist-pgd", "mnist-mixed-pgd", "mnist-alp")},
}
TIMED = ("cifar10-robust", "mnist-pgd")
