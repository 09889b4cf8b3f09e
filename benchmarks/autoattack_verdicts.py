"""AutoAttack's verdict on each test image, cached because it takes so long.

python -m benchmarks.autoattack_verdicts DATA SUBJECT...
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from pyautoattack import AutoAttack
from torch import Tensor

from benchmarks.subjects import CACHE, SUBJECTS, TIMED, Subject
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

PART_SIZE = 100


def run_autoattack(network: Callable[[Tensor], Tensor], images: ImageSet, subject: Subject, batch_size: int) -> Tensor:
    """Which images survive the standard version."""
    attack = AutoAttack(network, norm=subject.norm.capitalize(), eps=subject.eps, seed=0, device="cpu")
    adversarial = attack.run_standard_evaluation(images.images, images.labels, batch_size=batch_size)[0]
    with torch.no_grad():
        return network(adversarial).argmax(1) == images.labels


def part_path(name: str, model: Classifier, start: int) -> Path:
    CACHE.mkdir(exist_ok=True)
    return CACHE / f"autoattack-{name}-{model.weights_hash()}-{start}.json"


def verdicts(name: str, model: Classifier, images: ImageSet, first: int = 0) -> Tensor:
    """Parts that are missing are computed on our fast path, which is the same function."""
    survived = []
    for start in range(first, len(images), PART_SIZE):
        path = part_path(name, model, start)
        if not path.exists():
            runner = model.runner(images.images.shape[1:])
            part = run_autoattack(runner, images[start : start + PART_SIZE], SUBJECTS[name], PART_SIZE)
            path.write_text(json.dumps(part.tolist()))
        survived += json.loads(path.read_text())
    return torch.tensor(survived)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        # For the timed models, the first part comes from the run in evaluate.py.
        found = verdicts(name, *SUBJECTS[name].load(sys.argv[1]), first=PART_SIZE if name in TIMED else 0)
        print(f"{name}: {int(found.sum())} of {len(found)} survive")
