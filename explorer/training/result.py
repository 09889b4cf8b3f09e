"""What `train` returns."""

from dataclasses import field
from typing import Any, Self

from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.device import choose_device
from explorer.core.draws import global_state_kept
from explorer.core.rates import Rate
from explorer.core.result import Result
from explorer.core.storage import prefixed
from explorer.models.checkpoints import WEIGHTS, model_within, restore


class TrainingResult(Result):
    kind = "training"

    model: Classifier | None
    """None in a reopened result for your own class: pass the file to `load_model(instance, weights=path)`."""
    history: list[dict[str, float]]
    """For each epoch: the loss, the seconds taken, and accuracies on the validation images."""
    validation_count: int
    kept_epoch: int
    finished: bool = True
    start_hash: str = ""
    """Of the images and the first weights."""
    momenta: dict[str, Tensor] = field(default_factory=dict)
    """The optimiser's state, while the run is unfinished."""

    def __post_init__(self) -> None:
        self._model_as_stored: tuple[dict[str, Any], dict[str, Any]] = {}, {}

    def summary(self) -> list[str]:
        lines = [f"{self.model_name} after {self.kept_epoch} epochs of {self.settings['method']} training"]
        for name, value in self.history[self.kept_epoch - 1].items():
            if name.endswith("accuracy"):
                rate = Rate(round(value * self.validation_count), self.validation_count)
                lines.append(f"Validation {name.replace('_', ' ').replace('pgd', 'PGD-10')}: {rate}")
        return [*lines, *self._data_line()]

    def network_weights(self) -> dict[str, Tensor]:
        return {name.removeprefix("network."): each for name, each in self._stored_model()[1].items()}

    def _stored_model(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self._model_as_stored if self.model is None else self.model.stored()

    def _columns(self) -> dict[str, Any]:
        return {name: [epoch[name] for epoch in self.history] for name in self.history[0]}

    def stored_fields(self) -> dict[str, Any]:
        description, tensors = self._stored_model()
        return super().stored_fields() | {"model": description} | prefixed(WEIGHTS, tensors)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        description, tensors = model_within(stored)
        with global_state_kept():
            model = restore(description, tensors, choose_device()) if description["blueprint"] else None
        result = super().from_stored(stored | {"model": model})
        result._model_as_stored = description, tensors
        return result
