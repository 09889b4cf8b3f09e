"""The strip of thumbnails that chooses the image."""

from typing import Any

import param
from panel.custom import JSComponent

from explorer.app.places import Place
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet
from explorer.plots.cards import picture_url

_WINDOW = 20


class Thumbnails(JSComponent):
    value = param.Integer(0)
    first = param.Integer(0)
    total = param.Integer(0)
    pictures = param.List(doc="The label and data URL of each thumbnail, from image `first` on.")

    _esm = "strip.js"
    _stylesheets = ["strip.css"]  # noqa: RUF012


class Strip(Place):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(Thumbnails(value=workspace.state["image"], sizing_mode="stretch_width", margin=(0, 7)))
        self._workspace = workspace
        self.widget.param.watch(self._clicked, "value")

    def _clicked(self, event: Any) -> None:
        if not self._workspace.state.is_being_drawn:
            self._workspace.choose({"image": event.new})

    def follow(self) -> None:
        subject, index = self._workspace.subject, self._workspace.state["image"]
        # While others are loading, the images before stay, and keep the page from jumping.
        if subject is not None or not self._workspace.loading.is_pending:
            self.draw(_window, subject and subject.images, subject and subject.model, index // _WINDOW * _WINDOW)
        self.widget.value = index

    def _show(self, made: Any) -> None:
        self.widget.param.update(made or {"total": 0, "pictures": []})


def _window(images: ImageSet, model: Classifier, first: int) -> dict[str, Any]:
    shown = images[first : first + _WINDOW]
    labels = [""] * len(shown) if shown.labels is None else [f": {model.classes[each]}" for each in shown.labels]
    pictures = [
        [f"Image {name}{label}", picture_url(pixels, 64)]
        for name, label, pixels in zip(shown.names, labels, shown.images, strict=True)
    ]
    return {"first": first, "total": len(images), "pictures": pictures}
