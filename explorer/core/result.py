"""What every result can do: save itself, draw itself and become a table."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

from torch import Tensor

from explorer.core.options import figure_format
from explorer.core.storage import PathLike, library_versions, prefixed, under, write_atomically, write_stored

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R")

KINDS: dict[str, type["Result"]] = {}
PART = "This is only the finished part of a run that was interrupted."
"""Among the warnings of a result that a call returns, or a file holds, before its run has ended."""
SLOT_TENSOR = "slot/"
"""Starts the names of the tensors that a checkpoint keeps beside its result."""


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
@dataclass(kw_only=True, repr=False, eq=False)
class Result(ABC):
    """Each subclass is a dataclass. Its fields are CPU tensors, dictionaries of them, or plain JSON values."""

    kind: ClassVar[str]

    settings: dict[str, Any]
    model_name: str = ""
    model_hash: str = ""
    """Of the weights."""
    model_identity: str = ""
    """Of all that decided the answers, with the code. For training, of the model that it started from."""
    fast_path: str = ""
    """How the model was run: "oneDNN", "fused", or "plain" with the reason."""
    data_source: str = ""
    """Where the images came from, with their split."""
    data_count: int = 0
    warnings: list[str] = field(default_factory=list)
    command: str = ""
    """The command line that made the result, if one did."""
    versions: dict[str, str] = field(default_factory=library_versions)

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, repr=False, eq=False)
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @abstractmethod
    def summary(self) -> list[str]:
        """What was run and what it found, as a title and then a few lines."""

    def _data_line(self) -> list[str]:
        """For the summary. Older files do not know their images' source."""
        return [f"Images: {self.data_count:,} from {self.data_source}"] if self.data_source else []

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = self._columns().items()
        return pd.DataFrame({name: each.numpy() if isinstance(each, Tensor) else each for name, each in columns})

    def plot(self, **options: Any) -> Any:
        """A HoloViews figure."""
        return _plots().plot(self, **options)

    def save(self, path: PathLike) -> Path:
        """Write one file, which `load_result` opens without the model."""
        return write_stored(path, *self.stored())

    def stored(self) -> tuple[str, dict[str, Any], dict[str, Tensor]]:
        """The kind, description and tensors that `save` writes."""
        stored = self.stored_fields()
        tensors = {name: value for name, value in stored.items() if isinstance(value, Tensor)}
        return self.kind, {"fields": {name: value for name, value in stored.items() if name not in tensors}}, tensors

    def save_html(self, path: PathLike, **options: Any) -> Path:
        """Write the summary and the figure as one page that opens offline. `options` are those of `plot`."""
        return write_atomically(path, _plots().as_html(self, **options).encode())

    def save_figure(self, path: PathLike, **options: Any) -> Path:
        """Write the figure as .svg or .png, for which it needs Playwright and Chromium."""
        file_format = figure_format(path)
        return write_atomically(path, _plots().as_picture(self, file_format, **options))

    def stored_fields(self) -> dict[str, Any]:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        for name in self._tensor_dictionaries():
            stored |= prefixed(f"{name}.", stored.pop(name))
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        plain = {name: each for name, each in stored.items() if "." not in name}
        plain |= {name: under(f"{name}.", stored) for name in cls._tensor_dictionaries()}
        return cls(**plain)

    @classmethod
    def _tensor_dictionaries(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.type == dict[str, Tensor]]

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *(f"Warning: {warning}" for warning in self.warnings)])

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return _plots().notebook_output(self)


class PerImageResult(Result):
    """A result with one row for each image."""

    names: list[str]
    classes: list[str]
    labels: Tensor
    labelled: bool
    """False where the model's own predictions stand in for the labels."""
    predictions: Tensor

    def __len__(self) -> int:
        return len(self.names)

    @property
    def rate_name(self) -> str:
        return "accuracy" if self.labelled else "agreement"

    def class_names(self, indices: Tensor) -> list[str | None]:
        return [self.classes[index] if index >= 0 else None for index in indices.tolist()]

    def _columns(self) -> dict[str, Any]:
        return {
            "name": self.names,
            "label": self.class_names(self.labels),
            "prediction": self.class_names(self.predictions),
        }


class ImageResult(PerImageResult):
    """A result that holds images, and stands for them when it is passed on."""

    images: Tensor
    origin: str = ""
    """The attack or reversal, with its budget, that made `images`. Empty for untouched images."""


def as_part(result: R) -> R:
    """A copy that says that it is not the whole."""
    if not isinstance(result, Result) or PART in result.warnings:
        return result
    part = copy.copy(result)
    part.warnings = [*result.warnings, PART]
    return part


def _plots() -> ModuleType:
    # The one upward import, made late so that computing needs no plotting library.
    from explorer.plots import dispatch

    return dispatch
