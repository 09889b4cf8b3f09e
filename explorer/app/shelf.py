"""The models and images that one visitor can choose, each as the expression that opens it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from explorer.app import catalog, uploads
from explorer.app.call import Call, Expression, Given, Part, Upload
from explorer.app.perform import Values
from explorer.attacks.result import AttackResult
from explorer.core.classifier import Classifier
from explorer.core.device import available_devices
from explorer.data.image_set import ImageSet
from explorer.data.load import BUNDLED_SETS
from explorer.models.load import bundled_models

YOUR_MODEL, YOUR_IMAGES, UPLOADED = "your model", "your images", "uploaded"


@dataclass(frozen=True)
class Own:
    """What the dashboard was opened on."""

    model: Classifier | None = None
    images: ImageSet | None = None
    result: AttackResult | None = None
    attacks: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    defences: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    model_source: str = "ex.load_model(your_model)"
    images_source: str = "ex.load_images(your_images)"

    @property
    def given_images(self) -> Given:
        is_checked = self.images is not None and self.images.is_checked
        return Given(self.images_source + ".readable()" * is_checked, self.images)


class Shelf:
    def __init__(self, own: Own, kept: Values) -> None:
        self.own, self._kept = own, kept
        self.devices, self._bundled = available_devices(), bundled_models()
        self.models: dict[str, Expression] = {}
        """This visitor's alone: the one that the dashboard was opened on, and those opened or trained on the page."""
        self.library_models = list(catalog.SUGGESTED_TIMM)
        self.image_files: list[Upload] = []
        if own.model is not None:
            self.models[YOUR_MODEL] = Given(own.model_source, own.model)
            kept[self.models[YOUR_MODEL]] = own.model

    def model_names(self) -> list[str]:
        """Those that need no download."""
        return [*self.models, *self._bundled]

    def image_names(self) -> list[str]:
        own = [] if self.own.images is None else [YOUR_IMAGES]
        return [*own, *catalog.SHOWN_IMAGES, *([UPLOADED] if self.image_files else [])]

    def own_model(self, name: str) -> Classifier | None:
        return self._kept[self.models[name]] if name in self.models else None

    def add_model(self, kind: str, description: str, expression: Expression, model: Classifier) -> str:
        """Returns its name in the menu."""
        name = f"{kind} {len(self.models.keys() - {YOUR_MODEL}) + 1}: {description}"
        entry = self.models[name] = expression.called(title=name)
        # Two entries from the same call each keep their own name.
        entry.key += f"#{len(self.models)}"
        self._kept[entry] = model.but(name=name)
        return name

    def add_images(self, files: list[Upload]) -> None:
        """A table of labels joins the pictures that came before it, or waits for the next ones."""
        earlier = self.image_files
        if all(map(uploads.is_table, files)):
            files = [*(each for each in earlier if not uploads.is_table(each)), *files]
        elif all(map(uploads.is_table, earlier)) and not any(map(uploads.is_table, files)):
            files = [*files, *earlier]
        self.image_files = files

    def device_option(self, device: str) -> str | None:
        """None for the one that the library would choose anyway."""
        return None if device == self.devices[0] else device

    def model(self, name: str, device: str) -> Expression:
        if (own := self.own_model(name)) is None:
            return Call("load_model", name, device=self.device_option(device)).called("model", name)
        model = self.models[name] if own.device.type == device else Call("load_model", self.models[name], device=device)
        return model.called("model", name)

    def images(self, name: str, model_name: str, device: str) -> Expression:
        """Fitted to the model."""
        model, own = self.model(model_name, device), self.own_model(model_name)
        if name == YOUR_IMAGES:
            given = self.own.given_images
            is_theirs = own is not None and self.own.model is not None and own.network is self.own.model.network
            return (given if is_theirs else Call("load_images", given, model=model)).called("images", name)
        if name != UPLOADED:
            return Call("load_images", name, model=model, limit=catalog.SHOWN_IMAGES[name]).called("images", name)
        if own is not None and own.spec.size is None:
            size = [224, 224] if self.own.images is None else list(self.own.images.images.shape[2:])
            model = Call("load_model", model, size=size)
        table = next(filter(uploads.is_table, self.image_files), None)
        files = [each for each in self.image_files if each is not table]
        title = f"the upload {self.image_files[0].name}" + f" and {len(files) - 1} more" * (len(files) > 1)
        source = files[0] if len(files) == 1 else files
        return Call("load_images", source, labels=table, model=model).called("images", title)

    def images_to_suit(self, model_name: str, chosen: str) -> str:
        """The chosen images, unless they are a bundled set: then the bundled set for this model."""
        if chosen not in BUNDLED_SETS:
            return chosen
        own = self.own_model(model_name)
        return catalog.images_for(model_name) if own is None else catalog.images_like(own.spec)


def first(count: int, images: Expression, available: int | None = None) -> Expression:
    count = count if available is None else min(count, available)
    title = f"{'up to ' * (available is None)}{count:,} image{'s' * (count != 1)} of {images.title}"
    return Part(images, slice(count)).called(title=title)
