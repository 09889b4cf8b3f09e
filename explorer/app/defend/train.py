"""Training a model on the page."""

import io
from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog, uploads
from explorer.app.download import saved_bytes
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.script import Source, call, options_of
from explorer.app.task import Task
from explorer.app.widgets import html_pane, menu, number_field, option_menu, row, upload_button
from explorer.app.workspace import YOUR_IMAGES, Workspace
from explorer.core.classifier import Classifier
from explorer.core.progress import Run
from explorer.data.load import load_for_fitting
from explorer.nas.result import SearchResult
from explorer.plots import cards, curves
from explorer.plots.figure_files import Captioned
from explorer.training.card import describe_card, validation_count
from explorer.training.result import TrainingResult
from explorer.training.settings import ARCHITECTURES, TrainSettings, applies
from explorer.training.train import run_training

_SIDEBAR_MODEL = "the sidebar's model"
_SEARCHED = "the Search page's"
_DIGITS = "mnist-sample"
_NUMBERS = {
    "eps": "Budget ε",
    "steps": "Attack steps",
    "clean_weight": "Clean weight",
    "adversarial_weight": "Adv. weight",
    "pairing_weight": "Pairing weight",
    "sigma": "Noise σ",
    "consistency": "Consistency",
}


class TrainSection(Page):
    title = "Train"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.shown: Classifier | None = None
        self._source = workspace.model_source(workspace.view.model)
        self._uploads: dict[str, bytes] = {}
        self.images = menu("Train on", [_DIGITS, *([] if workspace.own_images is None else [YOUR_IMAGES])])
        self.upload = upload_button(
            "Upload a set",
            description="Labelled images, as a zip, .npz or Parquet.",
            accept=",".join(uploads.SET_SUFFIXES),
        )
        self.architecture = menu("Architecture", [*ARCHITECTURES, _SEARCHED, _SIDEBAR_MODEL], value="small-cnn")
        self.method = option_menu(TrainSettings, "method", "Method")
        self.epochs = number_field(TrainSettings, "epochs", "Epochs", width=80)
        self.fields: dict[str, Any] = {
            name: number_field(TrainSettings, name, label) for name, label in _NUMBERS.items()
        }
        self.fields |= {
            name: option_menu(TrainSettings, name, label) for name, label in [("target", "Target"), ("pair", "Pair")]
        }
        self.fields["eps"].value = "0.3"
        self.task = Task(Lane.LONG, "Training")
        self.losses, self.accuracies = LivePlot(curves.loss_curve([])), LivePlot(curves.validation_curves([], 0))
        self.heading, self.about, self.key = html_pane(), html_pane(), html_pane()
        self.save = pmui.FileDownload(label="Save the model", variant="outlined", size="small", visible=False)
        start = pmui.Button(label="Start training", align="center", on_click=self._start)
        self.layout = pn.Column(
            row(self.images, self.upload, self.architecture, self.method, self.epochs, start),
            row(*self.fields.values()),
            self.task,
            self.heading,
            row(self.losses, self.accuracies),
            self.key,
            self.about,
            self.save,
            sizing_mode="stretch_width",
        )
        self.upload.param.watch(self._uploaded, "value")
        self.method.param.watch(self._method_chosen, "value")
        workspace.param.watch(self._follow_sidebar, "subject")
        self.method.value = "alp"
        self._follow_sidebar()

    def _method_chosen(self, _: Any) -> None:
        defaults = TrainSettings(method=self.method.value)
        for name, field in self.fields.items():
            field.visible = applies(name, self.method.value)
            if name.endswith("_weight") and field.visible:
                field.value = f"{getattr(defaults, name):g}"

    def _uploaded(self, _: Any) -> None:
        if self.upload.value:
            self._uploads = {self.upload.filename: self.upload.value}
            kept = [each for each in self.images.options if each in (_DIGITS, YOUR_IMAGES)]
            self.images.param.update(options=[*kept, *self._uploads], value=self.upload.filename)

    def _follow_sidebar(self, *_: Any) -> None:
        if self.workspace.subject is not None and not self.task.is_running:
            self.shown, self._source = (
                self.workspace.subject.model,
                self.workspace.model_source(self.workspace.view.model),
            )
            self.refresh()

    def _start(self, _: Any) -> None:
        options = {name: field.value for name, field in self.fields.items() if field.visible} | {
            "epochs": self.epochs.value
        }
        options = {name: value for name, value in options.items() if value.strip()}
        self.save.visible = False
        run = self._run(self.images.value, self.architecture.value, method=self.method.value, **options)
        self.task.start(run, self._finished, on_partial=self._show)

    def _run(self, images_name: str, architecture: Any, **options: Any) -> Run[TrainingResult]:
        workspace = self.workspace
        settings = TrainSettings(norm=workspace.view.norm, **options)
        if images_name in self._uploads:
            images = uploads.open_training_set((images_name, self._uploads[images_name]))
        else:
            images = load_for_fitting(workspace.own_images if images_name == YOUR_IMAGES else _DIGITS)
        written, model = architecture, None
        if architecture == _SIDEBAR_MODEL:
            architecture = model = workspace.open_model(workspace.view.model)
            written = workspace.model_source(workspace.view.model)
        elif architecture == _SEARCHED:
            written = architecture = workspace.design or cast(SearchResult, catalog.recorded("search-mnist")).design
        data = Source("your_images") if images_name == YOUR_IMAGES else images_name
        self._source = Source(
            f"{call('train', data, architecture=written, **options_of(TrainSettings, settings))}.model"
        )
        run = run_training(images, settings, architecture=architecture, device=workspace.view.device)
        result = yield from catalog.resumed(run, images.content_hash(), written, settings, model and model.identity())
        assert result.model is not None
        result.model.card["data"] = images_name
        return result

    def _show(self, result: TrainingResult) -> None:
        if self.shown is None or result.model is not self.shown:
            self.shown = result.model
            self.refresh()

    def _finished(self, result: TrainingResult) -> None:
        assert result.model is not None
        self.shown = self.workspace.add_model(
            "trained", f"{result.settings['method']} {result.model_name}", result.model, self._source
        )
        self.task.show_note(f"Trained. The model is in the sidebar's menu as “{self.shown.name}”.", result.warnings)
        self.save.param.update(file=io.BytesIO(saved_bytes(self.shown)), filename="model.safetensors", visible=True)
        self.refresh()

    def controls(self) -> Controls:
        return values_of(architecture=self.architecture, method=self.method, epochs=self.epochs) | values_of(
            **{f"train_{name}": each for name, each in self.fields.items()}
        )

    def code(self) -> list[str]:
        return [f"model = {self._source}", "model.card"]

    def figures(self) -> list[Captioned]:
        if self.shown is None or not (history := self.shown.card.get("history")):
            return []
        accuracies = curves.validation_curves(history, validation_count(self.shown.card))
        return [Captioned(self.shown.name, each) for each in (curves.loss_curve(history), accuracies)]

    def draw(self) -> None:
        card = {} if self.shown is None else self.shown.card
        history = card.get("history", [])
        self.losses.draw(curves.loss_curve(history))
        self.accuracies.draw(curves.validation_curves(history, validation_count(card)))
        self.key.object = cards.legend(curves.validation_key(history))
        lines = describe_card(card) or ["This model has no card: it was not trained here."]
        self.heading.object = cards.paragraph("" if self.shown is None else self.shown.name, "heading")
        self.about.object = "".join(map(cards.paragraph, lines)) + cards.command(card.get("command", ""))
