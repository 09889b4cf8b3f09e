"""Training a model on the page."""

import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from explorer.app import budgets
from explorer.app.call import Answer, Call, Part, Upload
from explorer.app.page import Section, figure_of
from explorer.app.places import Charts
from explorer.app.remedies import warnings
from explorer.app.scheduler import Lane
from explorer.app.search.networks import search_runs
from explorer.app.share import as_download, send_when_made
from explorer.app.shelf import YOUR_IMAGES
from explorer.app.task import STOPPED_EARLY, UNFINISHED
from explorer.app.widgets import button, choices, column, html_pane, row, upload_button
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.data.suffixes import SET_SUFFIXES
from explorer.plots import cards, curves
from explorer.plots.figure_files import Captioned
from explorer.training.settings import ARCHITECTURES, TrainSettings, applies

_SIDEBAR_MODEL, _LIVE, _SEARCHED = "the sidebar's model", "Live", "the Search page's"
_DIGITS, _SET = "mnist-sample", "training set"
_NUMBERS = {
    "eps": "Budget ε",
    "steps": "Attack steps",
    "clean_weight": "Clean weight",
    "adversarial_weight": "Adv. weight",
    "pairing_weight": "Pairing weight",
    "sigma": "Noise σ",
    "consistency": "Consistency",
}
_MENUS = {name: choices(TrainSettings, name) for name in ("target", "pair")}
_ARCHITECTURES = (*ARCHITECTURES, _SEARCHED, _SIDEBAR_MODEL)
_STILL_SEARCHING = "The search is still running. Wait for its architecture, or cancel it to train its leaders."


class TrainSection(Section):
    title = "Train"
    sidebar = ("norm",)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        controls = self.controls
        self.images = controls.menu("train_on", "Train on", [_DIGITS])
        self.architecture = controls.menu("architecture", "Architecture", _ARCHITECTURES, "small-cnn")
        self.search = search_runs(controls, workspace)
        self.method = controls.menu("method", "Method", choices(TrainSettings, "method"), "alp")
        self.epochs = controls.field("epochs", "Epochs", "10", width=80)
        self.numbers = {name: controls.field(f"train_{name}", label) for name, label in _NUMBERS.items()}
        self.menus = {name: controls.menu(f"train_{name}", name.title(), each) for name, each in _MENUS.items()}
        self.shown = controls.menu("run", "Show", [_SIDEBAR_MODEL], width=240)
        self.training = self.work(Lane.LONG, "Training")
        self.training.task.on_answer = partial(_trained, workspace)
        self.heading, self.charts, self.about = html_pane(align="center"), Charts(2, live=True), html_pane()
        self.save = button("Save the model", self._save, outlined=True)
        about = "Labelled images, as a zip, NumPy or Parquet file."
        upload = upload_button("Upload a set", self.upload, description=about, accept=",".join(SET_SUFFIXES))
        self.layout = column(
            row(self.images, upload, self.architecture, self.search, self.method),
            row(self.epochs, *self.numbers.values(), *self.menus.values(), self.training.starter("Start training")),
            self.training.line,
            row(self.shown, self.heading, self.save),
            self.training.dims(self.charts, self.about),
        )

    def upload(self, files: list[Upload]) -> None:
        self.workspace.files[_SET] = files[0]
        self.workspace.choose({self.images.key: files[0].name})

    def _save(self) -> None:
        if (model := self.answers[0].value) is not None:
            is_part = STOPPED_EARLY in self.answers[0].mark or UNFINISHED in self.answers[0].mark
            name = re.sub(r"[^\w.]+", "-", model.name + " unfinished" * is_part).strip("-.") + ".safetensors"
            send_when_made(self.workspace, name, lambda: as_download(name, _saved_bytes(model)))

    def draw(self) -> list[Answer]:
        workspace, task = self.workspace, self.training.task
        task.offer(*self._call())
        # It turns to each new training, and to each model that is chosen in the sidebar after that.
        is_newer = task.is_running or workspace.model_at_training == workspace.model
        options, basis = [_SIDEBAR_MODEL, *[_LIVE] * len(task.shown())], (task.answer_count, workspace.model)
        is_live = self.shown.read(options, options[-1] if is_newer else None, basis) == _LIVE
        self.training.is_on_show, notes = is_live, []
        if is_live:
            (answer,) = task.shown()
            trained, notes = Part(answer.call, "model").called("model"), answer.value.warnings
            answer = Answer(trained, answer.value.model, answer.mark)
        else:
            base = workspace.shelf.model(workspace.state["model"], workspace.state["device"])
            answer = Answer(base, workspace.loading.values.get(base) if workspace.subject else None)
        model = answer.value
        name = "" if model is None else model.name
        if is_live and task.answer is not None and not task.answer.mark:
            name = f"Trained. The model is in the sidebar's menu as “{name}”."
        self.heading.object, self.save.disabled = cards.paragraph(name, "heading"), model is None
        self.charts.draw(curves.card_figures, model)
        self.about.object = "" if model is None else curves.card_text(model.card) + warnings(notes)
        return [answer]

    def _call(self) -> tuple[Call, str]:
        workspace, shelf, state = self.workspace, self.workspace.shelf, self.workspace.state
        sets: dict[str, Any] = {_DIGITS: _DIGITS}
        sets |= {} if shelf.own.images is None else {YOUR_IMAGES: shelf.own.given_images}
        sets |= {file.name: file} if (file := workspace.files.get(_SET)) else {}
        data, method, norm = self.images.read(sets.keys()), self.method.read(), state["norm"]
        options = {"method": method, "epochs": self.epochs.number()} | self._options(method, norm)
        architecture, search, obstacle = self.architecture.read(), self.search.read(), ""
        self.search.widget.visible, about = architecture == _SEARCHED, f"training on {data}"
        if architecture == _SIDEBAR_MODEL:
            architecture = shelf.model(state["model"], state["device"]).called("start")
        elif architecture == _SEARCHED:
            architecture, obstacle = search.value.design, _STILL_SEARCHING * self.search.is_awaited
            is_found = len(search.value.history) == search.value.total_evaluations
            about += f"; the {'result' if is_found else 'leaders'} of a search ({self.search.menu.value})"
        call = Call("train", sets[data], architecture=architecture, **options, device=workspace.device_option)
        return call.called("result", f"{about}; {call.caption}"), obstacle

    def _options(self, method: str, norm: str) -> dict[str, Any]:
        """Those that the method uses. Each method brings its own weights."""
        usual, eps = TrainSettings(method=method), budgets.at_notch(3 * budgets.USUAL_NOTCH, norm, 1)
        defaults = {name: getattr(usual, name) for name in _NUMBERS} | {"eps": eps, "sigma": None}
        options = {name: each.read() or None for name, each in self.menus.items()}
        for name, field in self.numbers.items():
            basis = method if name.endswith("_weight") else norm if name == "eps" else None
            options[name] = field.number("" if defaults[name] is None else f"{defaults[name]:g}", basis)
        for name, each in (self.numbers | self.menus).items():
            each.widget.visible = applies(name, method)
        used = {name: each for name, each in options.items() if applies(name, method)}
        return used | ({"norm": norm} if "eps" in used else {})

    def figures(self) -> list[Captioned]:
        (answer,) = self.answers
        drawn = curves.card_figures(answer.value) if answer.value is not None else []
        return [figure_of(answer, answer.value.name, each) for each in drawn]


def _trained(workspace: Workspace, answer: Answer) -> None:
    workspace.model_at_training = workspace.model
    assert isinstance(answer.call, Call)
    result, (data,) = answer.value, answer.call.arguments
    result.model.card["data"] = data.name if isinstance(data, Upload) else data if data == _DIGITS else YOUR_IMAGES
    if not answer.mark:
        description = f"{result.settings['method']} {result.model_name}"
        name = workspace.shelf.add_model("trained", description, Part(answer.call, "model"), result.model)
        result.model = workspace.shelf.own_model(name)


def _saved_bytes(model: Classifier) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return model.save(Path(scratch) / "model").read_bytes()
