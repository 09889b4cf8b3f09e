"""The form for a model that the menu does not list: a library's by name, a saved one, or weights for either."""

from dataclasses import dataclass
from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog, uploads
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.task import Task, in_one_step
from explorer.app.widgets import html_pane, row, upload_button
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.models.load import load_model
from explorer.plots import cards

_HOW_TO = "Name a model, upload a saved one, or do both to put a state dict into that architecture."


@dataclass(frozen=True)
class _Request:
    name: str
    file: uploads.Upload | None
    options: dict[str, Any]


class ModelForm(pn.viewable.Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        look = {"size": "small", "sizing_mode": "stretch_width", "margin": (5, 10)}
        self.name_field = pmui.TextInput(label="Name", placeholder="timm/…, torchvision/…, hf/…", **look)
        self.upload = upload_button("Upload weights", sizing_mode="stretch_width")
        labels = {"mean": "Mean", "std": "Std", "size": "Size", "classes": "Classes, with commas"}
        self.fields = {name: pmui.TextInput(label=label, **look) for name, label in labels.items()}
        self.task, self.note = Task(Lane.DOWNLOADING, "Opening"), html_pane(cards.paragraph(_HOW_TO, "muted"))
        self.layout = pn.Column(
            self.note,
            self.name_field,
            self.upload,
            row(self.fields["mean"], self.fields["std"]),
            self.fields["size"],
            self.fields["classes"],
            pmui.Button(label="Open the model", on_click=self.open, **look),
            self.task,
            sizing_mode="stretch_width",
        )
        self.upload.param.watch(self._uploaded, "value")
        self.name_field.param.watch(self.open, "enter_pressed")

    def __panel__(self) -> pn.Column:
        return self.layout

    def _uploaded(self, _: Any) -> None:
        if self.upload.value:
            self.note.object = cards.paragraph(f"Weights: {self.upload.filename}", "muted")

    def open(self, *_: Any) -> None:
        options: dict[str, Any] = {name: each.value.strip() for name, each in self.fields.items() if each.value.strip()}
        if "classes" in options:
            # As a list: load_model would take text for a path.
            options["classes"] = [each.strip() for each in options["classes"].split(",") if each.strip()]
        # Enter arrives before the value does.
        name = (self.name_field.value_input or "").strip()
        is_bare = name and "/" not in name and name not in self.workspace.model_names()
        file = (self.upload.filename, self.upload.value) if self.upload.value else None
        request = _Request(f"timm/{name}" if is_bare else name, file, options)
        self.task.start(in_one_step(lambda: self._load(request)), lambda model: self._opened(request, model))

    def _load(self, request: _Request) -> Classifier:
        workspace, name = self.workspace, request.name
        if not name and request.file is None:
            raise InputError(_HOW_TO)
        if name and name not in workspace.own_models:
            catalog.check_name(name, is_local=workspace.visitor.is_local)
        if request.file is None:
            model = workspace.open_model(name)
        else:
            model = uploads.open_model(
                request.file, workspace.own_models.get(name, name or None), workspace.view.device
            )
        return uploads.checked_size(load_model(model, **request.options))

    def _opened(self, request: _Request, model: Classifier) -> None:
        name, file = request.name, request.file and request.file[0]
        if file or request.options:
            source = self.workspace.model_source(name) if name in self.workspace.own_models else name or file
            recipe = call("load_model", source, weights=file if name else None, **request.options)
            name = self.workspace.add_model("opened", model.name, model, recipe).name
        self.note.object = cards.paragraph(_HOW_TO, "muted")
        self.upload.clear()
        self.workspace.choose_model(name, model.spec)
