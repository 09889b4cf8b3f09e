"""The models and images on which `evaluate` is compared with AutoAttack.

Two of the models are trained here on first use, and kept in benchmarks/cache.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

import explorer as ex
from explorer.core.classifier import Classifier

CACHE = Path(__file__).with_name("cache")


def digit_network() -> nn.Module:
    """Madry et al.'s MNIST network, narrower."""
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 5 * 5, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def strided_network() -> nn.Module:
    """Unlike the bundled CNN: smooth activations, strides for pooling, no shortcuts, a dense head."""
    layers: list[nn.Module] = []
    for channels_in, channels_out, stride in [(3, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 96, 2)]:
        layers += [nn.Conv2d(channels_in, channels_out, 3, stride, 1), nn.BatchNorm2d(channels_out), nn.SiLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(96 * 4 * 4, 128), nn.SiLU(), nn.Linear(128, 10))


def train_digits(data: Path) -> Classifier:
    images = ex.load_images(data, split="train", limit=30_000)
    model = ex.load_model(digit_network())
    # From scratch at 0.3, training settles on a constant answer.
    for eps, steps, epochs in [(0.1, 2, 1), (0.2, 4, 1), (0.3, 8, 6)]:
        options = {"eps": eps, "steps": steps, "epochs": epochs, "learning_rate": 0.05, "batch_size": 64}
        model = ex.train(images, "pgd", architecture=model, **options).model
    return model


def train_strided(data: Path) -> Classifier:
    model = ex.load_model(strided_network(), mean=0.5, std=0.25)
    return ex.train(data, "pgd", architecture=model, steps=2, epochs=4, learning_rate=0.1).model


def cached(name: str, network: Callable[[], nn.Module], train: Callable[[Path], Classifier], data: Path) -> Classifier:
    path = CACHE / f"{name}.safetensors"
    if not path.exists():
        torch.manual_seed(0)
        train(data).save(path)
    return ex.load_model(network(), weights=path, device="cpu")


@dataclass(frozen=True)
class Subject:
    data_set: str
    norm: str
    eps: float
    load: Callable[[Path], Classifier]


SUBJECTS = {
    "cifar10-linf": Subject("cifar10", "linf", 8 / 255, lambda _: ex.load_model("cifar10-robust", device="cpu")),
    "cifar10-l2": Subject("cifar10", "l2", 0.5, lambda _: ex.load_model("cifar10-robust", device="cpu")),
    "mnist": Subject("mnist", "linf", 0.3, lambda data: cached("digits", digit_network, train_digits, data)),
    "held-out": Subject(
        "cifar10", "linf", 8 / 255, lambda data: cached("strided", strided_network, train_strided, data)
    ),
}
