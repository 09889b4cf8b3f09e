"""The form for a model that the menu does not list: a library's by name, a saved one, or weights for either."""

from functools import partial
from typing import Any

from explorer.app import catalog
from explorer.app.call import Answer, Call, Upload
from explorer.app.page import Section
from explorer.app.scheduler import Lane
from explorer.app.widgets import button, column, html_pane, row, upload_button
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.plots import cards

_HOW_TO = "Name a model, upload a saved one, or do both to put a state dict into that architecture."
_FIELDS = {"mean": "Mean", "std": "Std", "size": "Size", "classes": "Classes, with commas"}


class ModelForm(Section):
    title = "form"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.name = self.controls.field("name", "Name", placeholder="timm/…, torchvision/…, hf/…")
        self.fields = {name: self.controls.field(name, label) for name, label in _FIELDS.items()}
        self.opening, self.note = self.work(Lane.DOWNLOADING, "Opening"), html_pane()
        self.opening.is_on_show, self.opening.task.on_answer = False, partial(_opened, workspace, self.controls.keys)
        self.remove = button("Remove the file", partial(self.take, []), outlined=True, sizing_mode="stretch_width")
        self.layout = column(
            self.note,
            self.name,
            upload_button("Upload weights", self.take, sizing_mode="stretch_width"),
            self.remove,
            row(self.fields["mean"], self.fields["std"]),
            self.fields["size"],
            self.fields["classes"],
            row(self.opening.starter("Open the model", size="small"), button("Close", self._close, outlined=True)),
            self.opening.line,
        )
        self.name.widget.param.watch(lambda _: self.opening.start(), "enter_pressed")

    def take(self, files: list[Upload]) -> None:
        self.workspace.files["weights"] = next(iter(files), None)
        self.workspace.redraw()

    def _close(self) -> None:
        _clear(self.workspace, self.controls.keys)
        self.opening.task.reset()
        self.workspace.redraw()

    def draw(self) -> list[Answer]:
        file, task = self.workspace.files.get("weights"), self.opening.task
        self.note.object = cards.paragraph(_HOW_TO if file is None else f"Weights: {file.name}", "muted")
        self.remove.visible = file is not None
        try:
            task.offer(self._call(file))
        except InputError as error:
            task.offer(None, str(error))
        return []

    def unlinkable(self) -> list[str]:
        return ["the weights in the form"] if self.workspace.files.get("weights") else []

    def _call(self, file: Upload | None) -> Call:
        workspace, shelf, name = self.workspace, self.workspace.shelf, self.name.read()
        options: dict[str, Any] = {key: text for key, each in self.fields.items() if (text := each.read())}
        if "classes" in options:
            # As a list: load_model would take text for a path.
            options["classes"] = [each.strip() for each in options["classes"].split(",") if each.strip()]
        if not name and file is None:
            raise InputError(_HOW_TO)
        if name and name not in shelf.model_names():
            name = name if "/" in name else f"timm/{name}"
            catalog.check_name(name, is_local=workspace.visitor.is_local)
        device = workspace.device_option
        source = shelf.models.get(name, name) or file
        model = Call("load_model", source, weights=file if name else None, device=device, **options)
        shape = [3, 224, 224] if workspace.subject is None else list(workspace.subject.images.images.shape[1:])
        return Call(_tried, model.called(title=name or (file.name if file else "")), shape)


def _tried(model: Classifier, shape: list[int]) -> Classifier:
    """Only a pass shows that the class names, the mean and the size fit, while the form is still there to mend them."""
    model.runner([model.spec.channels or shape[0], *(model.spec.size or shape[1:])])
    return model


def _opened(workspace: Workspace, keys: list[str], answer: Answer) -> None:
    assert isinstance(answer.call, Call)
    call, shelf = answer.call.arguments[0], workspace.shelf
    name = call.title
    if call.options.keys() - {"device"} or isinstance(call.arguments[0], Upload):
        name = shelf.add_model("opened", answer.value.name, call, answer.value)
    elif name not in (*shelf.model_names(), *shelf.library_models):
        shelf.library_models.append(name)
    workspace.state.choose("model", name)
    _clear(workspace, keys)


def _clear(workspace: Workspace, keys: list[str]) -> None:
    workspace.files.pop("weights", None)
    for key in ("form", *keys):
        workspace.state.forget(key)
