"""One epoch of adversarial training beside ART's trainers: the same network, attack, batches and SGD, in float32.

python -m benchmarks.train DATA
"""

import sys
from functools import partial
from pathlib import Path

import torch
from art.defences.trainer import AdversarialTrainerFBFPyTorch, AdversarialTrainerMadryPGD
from art.estimators.classification import PyTorchClassifier
from torch import nn
from torch.nn import functional as F

import explorer as ex
from benchmarks.timing import as_a_peer_gets_it, for_art, race
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

BATCH_SIZE, STEPS, RATE = 128, 7, 0.01


class Opaque(nn.Module):
    """ART's single-step trainer takes the first layer of a `Sequential` for the whole network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.network(pixels)


def by_art(model: Classifier, images: ImageSet, method: str, eps: float) -> None:
    network = Opaque(as_a_peer_gets_it(model))
    optimiser = torch.optim.SGD(network.parameters(), RATE, momentum=0.9, weight_decay=5e-4, nesterov=True)
    classifier = for_art(network, images, PyTorchClassifier, optimizer=optimiser, clip_values=(0, 1))
    data = images.images.contiguous().numpy(), F.one_hot(images.labels, 10).float().numpy()
    if method == "fast":
        AdversarialTrainerFBFPyTorch(classifier, eps=eps).fit(*data, batch_size=BATCH_SIZE, nb_epochs=1)
    else:
        AdversarialTrainerMadryPGD(classifier, 1, BATCH_SIZE, eps, 2.5 * eps / STEPS, STEPS).fit(*data)


def compare(name: str, images: ImageSet, method: str, eps: float, device: str = "cpu") -> None:
    model = ex.load_model(name, device=device)
    options = {
        "eps": eps,
        "steps": STEPS,
        "epochs": 1,
        "batch_size": BATCH_SIZE,
        "optimiser": "sgd",
        "learning_rate": RATE,
    }
    ours = partial(ex.train, images, method, architecture=model, validation=0, **options)
    runs = {"ART": partial(by_art, model, images, method, eps), "ours": ours}
    times = {label: seconds for label, (seconds, _) in race(runs, rounds=3).items()}
    ratios = (f"{label} {seconds:.2f} s ({times['ART'] / seconds:.2f}x)" for label, seconds in times.items())
    print(f"{name}, {method}, {len(images):,} images: {', '.join(ratios)}")


if __name__ == "__main__":
    photographs, digits = (
        ex.load_images(Path(sys.argv[1]) / each, split="train", limit=2048) for each in ("cifar10", "mnist")
    )
    compare("cifar10-standard", photographs[:512], "pgd", 8 / 255)
    compare("cifar10-standard", photographs[:1024], "fast", 8 / 255)
    compare("mnist-standard", digits, "pgd", 0.3)
