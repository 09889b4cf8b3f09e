"""The strip of thumbnails that chooses the image."""

from typing import Any

import param
from panel.custom import JSComponent

from explorer.app.workspace import Subject, Workspace
from explorer.plots.cards import picture_url

_WINDOW = 20


class Strip(JSComponent):
    value = param.Integer(0)
    first = param.Integer(0)
    total = param.Integer(0)
    pictures = param.List(doc="The label and data URL of each thumbnail, from image `first` on.")

    _esm = "strip.js"
    _stylesheets = ["strip.css"]  # noqa: RUF012


def image_strip(workspace: Workspace) -> Strip:
    strip = Strip(sizing_mode="stretch_width", margin=(0, 7))
    drawn: tuple[Subject, int] | None = None

    def follow(*_: Any) -> None:
        nonlocal drawn
        strip.value = workspace.view.index
        subject, first = workspace.subject, workspace.view.index // _WINDOW * _WINDOW
        if subject is None or drawn == (subject, first):
            return
        drawn = subject, first
        shown = subject.images[first : first + _WINDOW]
        labels = (
            [""] * len(shown) if shown.labels is None else [f": {subject.model.classes[each]}" for each in shown.labels]
        )
        pictures = [
            [f"Image {name}{label}", picture_url(pixels, 64)]
            for name, label, pixels in zip(shown.names, labels, shown.images, strict=True)
        ]
        strip.param.update(first=first, total=len(subject.images), pictures=pictures)

    strip.param.watch(lambda event: workspace.view.param.update(index=event.new), "value")
    workspace.view.param.watch(follow, "index")
    workspace.param.watch(follow, "subject")
    follow()
    return strip
