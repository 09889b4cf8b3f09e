"""The classifier wrapper: pixels in [0, 1] in, logits out."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from explorer.core.contents import global_hooks, is_dense, module_state
from explorer.core.device import full_precision
from explorer.core.draws import global_state_kept, stream
from explorer.core.errors import InputError
from explorer.core.fingerprint import Fingerprint, fingerprint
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


@dataclass(frozen=True)
class _Built:
    """The latest runner, and what it was made from."""

    runner: Runner
    made_from: Fingerprint
    is_steady: bool
    last_width: int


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
        self._built: _Built | None = None

    @property
    def classes(self) -> list[str]:
        """The class names; numbers for a model that was given none."""
        if self.given_classes is not None:
            return self.given_classes
        built, width = self._built, self._last_width()
        count = built.runner.class_count if built is not None and built.last_width == width else width
        return [str(index) for index in range(count)]

    def _last_width(self) -> int:
        widths = [each.out_features for each in self.network.modules() if isinstance(each, nn.Linear)]
        return max(widths[-1], 2) if widths else 0

    def pipeline(self) -> Pipeline:
        """The network itself, and not a copy, between its normalisation and its logits."""
        hooks = self._forward_pre_hooks, self._forward_hooks, self._backward_pre_hooks, self._backward_hooks
        if any(hooks) or getattr(self.forward, "__func__", None) is not Classifier.forward:
            # What the user has done to the wrapper is part of the model.
            return Pipeline(self, InputSpec.mean, InputSpec.std, Readout())
        return self._bare_pipeline()

    def _bare_pipeline(self) -> Pipeline:
        return Pipeline(self.network, self.spec.mean, self.spec.std, self.readout)

    def forward(self, pixels: Tensor) -> Tensor:
        with _eval_mode(self.network):
            return self._bare_pipeline()(pixels).to(pixels.device)

    def but(self, **changes: Any) -> Self:
        """Another wrapper around the same network."""
        kept = {
            key: getattr(self, key)
            for key in ("network", "name", "spec", "device", "blueprint", "card", "head", "readout")
        }
        return type(self)(**{**kept, "classes": self.given_classes, **changes})

    def weights_hash(self) -> str:
        """A hash of the parameters, buffers and normalisation, which files store. Two models can share one."""
        digest = hashlib.sha256(repr([list(self.spec.mean), list(self.spec.std)]).encode())
        for tensor in (*self.network.parameters(), *self.network.buffers()):
            if is_dense(tensor):
                digest.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
            else:
                digest.update(fingerprint(tensor).digest.encode())
        return digest.hexdigest()[:16]

    def identity(self) -> str:
        """The same, in any process, only for the same weights, settings, hooks and code."""
        return self._fingerprint().identity

    def _fingerprint(self) -> Fingerprint:
        pipeline = self.pipeline()
        return fingerprint(pipeline, global_hooks(), in_eval_mode=pipeline)

    @property
    def explorer_identity(self) -> dict[str, Any]:
        """What counts where another model holds this one."""
        return {name: each for name, each in module_state(self).items() if name not in ("_built", "name", "card")}

    def runner(self, shape: Sequence[int]) -> Runner:
        """The fast private copy for images of this (C, H, W) shape, rebuilt unless the model is surely unchanged."""
        return self.runner_and_identity(shape)[0]

    def runner_and_identity(self, shape: Sequence[int]) -> tuple[Runner, str]:
        """The identity is taken first, as the passes that build a runner can leave traces in the user's objects."""
        if {len(self.spec.mean), len(self.spec.std)} - {1, shape[0]}:
            raise InputError(
                f"The model's mean and std are not for {shape[0]}-channel images. "
                "load_images(..., model=model) fits images to a model."
            )
        now, built = self._fingerprint(), self._built
        wanted = now, tuple(shape), self.device
        if built is None or not built.is_steady or (built.made_from, built.runner.shape, built.runner.device) != wanted:
            runner = Runner(self.pipeline(), tuple(shape), self.device, self.weights_hash())
            built = self._built = _Built(runner, now, not now.unseen and _is_steady(runner), self._last_width())
        if self.given_classes is not None and len(self.given_classes) != built.runner.class_count:
            raise InputError(f"{len(self.classes)} class names were given for {built.runner.class_count} outputs.")
        return built.runner, now.identity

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
        return {**super().__getstate__(), "_built": None}

    def __repr__(self) -> str:
        parameters = sum(each.numel() for each in self.network.parameters())
        return f"Classifier({self.name!r}, {len(self.classes)} classes, {parameters:,} parameters, on {self.device})"


def _is_steady(runner: Runner) -> bool:
    """Whether a pass leaves the copy as it was. One that adapts to what it sees would drift from the user's model."""
    before = fingerprint(runner.plain)
    with global_state_kept(), torch.inference_mode(False), full_precision(runner.device):
        runner.plain(torch.rand(2, *runner.shape, generator=stream(0, "second probe")).to(runner.device))
    return fingerprint(runner.plain) == before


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
