"""The classifier wrapper: pixels in [0, 1] in, logits out."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from explorer.core.errors import InputError
from explorer.core.pipeline import Pipeline
from explorer.core.runner import Runner
from explorer.core.scores import Readout
from explorer.core.storage import PathLike, library_versions, write_stored


@dataclass(frozen=True)
class InputSpec:
    """What a network expects. Sizes are None where only the user knows them."""

    channels: int | None = None
    size: Sequence[int] | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    crop_fraction: float = 1.0
    crop_mode: str = "center"
    interpolation: str = "bicubic"


class Head(nn.Module):
    """A small network fitted to one classifier's features, and stored with it."""

    blueprint: dict[str, Any]


class Classifier(nn.Module):
    """A network with its normalisation and class names. Make one with `load_model`."""

    def __init__(
        self,
        network: nn.Module,
        *,
        name: str,
        spec: InputSpec,
        device: torch.device,
        classes: Sequence[str] | None = None,
        blueprint: dict[str, Any] | None = None,
        card: dict[str, Any] | None = None,
        head: Head | None = None,
        readout: Readout | None = None,
    ) -> None:
        super().__init__()
        self.training = False
        self.network = network
        self.name = name
        self.spec = spec
        self.device = device
        self.given_classes = None if classes is None else [str(each) for each in classes]
        self.blueprint = blueprint
        """How to build the network again. None for the user's own class."""
        self.card = card or {}
        """How the weights were made."""
        self.head = head
        self.readout = readout or Readout()
        self._runner: Runner | None = None

    @property
    def classes(self) -> list[str]:
        """The class names; numbers for a model that was given none."""
        if self.given_classes is not None:
            return self.given_classes
        if self._runner is not None:
            count = self._runner.class_count
        else:
            widths = [each.out_features for each in self.network.modules() if isinstance(each, nn.Linear)]
            count = widths[-1] if widths else 0
        return [str(index) for index in range(count)]

    def pipeline(self) -> Pipeline:
        """The network itself, and not a copy, between its normalisation and its logits."""
        return Pipeline(self.network, self.spec.mean, self.spec.std, self.readout)

    def forward(self, pixels: Tensor) -> Tensor:
        with _eval_mode(self.network):
            return self.pipeline()(pixels).to(pixels.device)

    def but(self, **changes: Any) -> Self:
        """Another wrapper around the same network."""
        kept = {
            key: getattr(self, key)
            for key in ("network", "name", "spec", "device", "blueprint", "card", "head", "readout")
        }
        return type(self)(**{**kept, "classes": self.given_classes, **changes})

    def weights_hash(self) -> str:
        """A hash of everything that decides the logits: weights, buffers and normalisation."""
        digest = hashlib.sha256(repr([list(self.spec.mean), list(self.spec.std)]).encode())
        for tensor in (*self.network.parameters(), *self.network.buffers()):
            digest.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]

    def runner(self, shape: Sequence[int]) -> Runner:
        """The fast private copy for images of this (C, H, W) shape, rebuilt if the weights have changed."""
        if {len(self.spec.mean), len(self.spec.std)} - {1, shape[0]}:
            raise InputError(
                f"The model's mean and std are not for {shape[0]}-channel images. "
                "load_images(..., model=model) fits images to a model."
            )
        weights_hash, runner = self.weights_hash(), self._runner
        if runner is None or (runner.weights_hash, runner.shape) != (weights_hash, tuple(shape)):
            runner = self._runner = Runner(self.pipeline(), tuple(shape), self.device, weights_hash)
        if len(self.classes) != runner.class_count:
            raise InputError(f"{len(self.classes)} class names were given for {runner.class_count} outputs.")
        return runner

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The description and tensors that `save` writes."""
        description = {
            "name": self.name,
            "classes": self.given_classes,
            "spec": asdict(self.spec),
            "readout": asdict(self.readout),
            "blueprint": self.blueprint,
            "card": self.card,
            "head": None if self.head is None else self.head.blueprint,
            "versions": library_versions(),
        }
        return description, dict(self.state_dict())

    def save(self, path: PathLike) -> Path:
        """Write one file for `load_model`. Your own class reopens as `load_model(instance, weights=path)`."""
        return write_stored(path, "model", *self.stored())

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_runner": None}

    def __repr__(self) -> str:
        parameters = sum(each.numel() for each in self.network.parameters())
        return f"Classifier({self.name!r}, {len(self.classes)} classes, {parameters:,} parameters, on {self.device})"


@contextmanager
def _eval_mode(network: nn.Module) -> Iterator[None]:
    training = [each for each in network.modules() if each.training]
    for each in training:
        each.training = False
    try:
        yield
    finally:
        for each in training:
            each.training = True
