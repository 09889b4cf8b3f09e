"""Defending a black box: every variant's curve, and the pipeline on one image."""

from typing import Any, NamedTuple, cast

import panel as pn
import panel_material_ui as pmui
import torch

from explorer.app import catalog
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import PlotRow
from explorer.app.page import Page, figures_of
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.widgets import html_pane, menu, row
from explorer.app.workspace import Workspace
from explorer.core.draws import image_streams
from explorer.core.progress import Run
from explorer.models.denoisers import Defence
from explorer.plots import black_box, cards, certificates
from explorer.plots.figure_files import Captioned
from explorer.plots.style import MANY_COLOURS
from explorer.plots.tiles import Tile
from explorer.smoothing.agreement import Trace, trace_estimators
from explorer.smoothing.reconstruction import ReconstructionResult
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.robustify import classification_task

_HOW_TO_READ = (
    "A denoiser in front of a classifier that can only be queried makes it certifiable (Zhang et al., 2022). FO rows "
    "cheat with true gradients. ZO rows estimate them, from random directions (RGE) or each coordinate (CGE), in the "
    "pixels (DS) or in an autoencoder's latent (AE-DS). The MSE denoiser makes no queries at all."
)


class Setting(NamedTuple):
    prefix: str
    images: str
    defence: str


_SETTINGS = {
    "MNIST": Setting("mnist", "mnist-sample", "mnist-zo-denoised"),
    "CIFAR-10": Setting("cifar10", "cifar10-sample", "cifar10-zo-denoised"),
}


class BlackBoxSection(Page):
    title = "A black box"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.setting = menu("Recorded on", list(_SETTINGS), width=150, sizing_mode=None)
        self.index = pmui.IntSlider(label="Image", end=19, size="small", sizing_mode="stretch_width", margin=(2, 14))
        self.task = Task(Lane.FOLLOWING, "Querying")
        self.curves, self.agreement = PlotRow(1, sizing_mode="stretch_width"), PlotRow(1, sizing_mode="stretch_width")
        self.table, self.commands = html_pane(), html_pane()
        self.tiles = html_pane(sizing_mode=None, width=430)
        recovery = cast(ReconstructionResult, catalog.recorded("reconstruction"))
        examples = cards.tile_row(black_box.reconstruction_tiles(recovery, 0), small=True)
        self.layout = pn.Column(
            row(self.setting, html_pane(cards.paragraph(_HOW_TO_READ, "muted"))),
            row(self.table, self.curves),
            row(pn.Column(self.index, self.tiles, width=450), self.agreement),
            self.task,
            row(html_pane(black_box.reconstruction_report(recovery)), html_pane(examples)),
            self.commands,
            sizing_mode="stretch_width",
        )
        self._reconstruction_command = recovery.command
        self.setting.param.watch(self.refresh, "value")
        self.index.param.watch(self._follow_image, "value")

    def controls(self) -> Controls:
        return values_of(data=self.setting, example=self.index)

    def code(self) -> list[str]:
        return [
            f"curves = [ex.load_result(f'recorded/{{name}}') for name in {self._recorded_names()}]",
            f"reconstruction = {catalog.recorded_source('reconstruction')}",
            "curves[0].plot(beside=curves[1:])",
        ]

    def figures(self) -> list[Captioned]:
        first, *others = map(catalog.recorded, self._recorded_names())
        return [
            Captioned("Certified accuracy in L2", first.plot(beside=others)),
            *figures_of(catalog.recorded("reconstruction")),
        ]

    def _recorded_names(self) -> list[str]:
        return catalog.recorded_names(f"black-box-{_SETTINGS[self.setting.value].prefix}-")

    def draw(self) -> None:
        results = [cast(CertificationResult, catalog.recorded(each)) for each in self._recorded_names()]
        names = [each.model_name.partition(" behind ")[2] or "Plain smoothing" for each in results]
        settings = results[0].settings
        heading = f"{results[0].description}, on {results[0].image_count} test images"
        columns = {f"Radius {r:g}": [each.rate_at(r) for each in results] for r in (0, settings["sigma"])}
        self.table.object = cards.paragraph(heading, "heading") + cards.rate_table(names, columns, colours=MANY_COLOURS)
        self.curves.draw([certificates.certified_curves(results, bands=False, height=290)])
        commands = [*(each.command for each in results), self._reconstruction_command]
        self.commands.object = (
            f"<details><summary>The commands</summary>{''.join(map(cards.command, commands))}</details>"
        )
        self._follow_image()

    def _follow_image(self, *_: Any) -> None:
        def show(found: tuple[list[Tile], dict[str, Trace]]) -> None:
            self.tiles.object = cards.tile_row(found[0], small=True)
            self.agreement.draw([black_box.agreement_curves(found[1])])

        self.task.start(self._pipeline(_SETTINGS[self.setting.value], self.index.value), show)

    def _pipeline(self, setting: Setting, index: int) -> Run[tuple[list[Tile], dict[str, Trace]]]:
        defended, model = (self.workspace.open_model(each) for each in (setting.defence, f"{setting.prefix}-standard"))
        defence = next(each for each in defended.modules() if isinstance(each, Defence))
        clean = catalog.open_images(setting.images, model).images[[index]]
        noisy = clean + defended.card["sigma"] * torch.randn(clean.shape, generator=image_streams(clean, 0, "shown")[0])
        clean, noisy = clean.to(model.device), noisy.to(model.device)
        task = classification_task(model, clean.shape[1:], None, has_gradients=True)
        stages = {"Clean": clean, "Noisy": noisy, "Denoised": defence.denoiser(noisy), "Decoded": defence(noisy)}
        tiles = [
            Tile(name, each[0].clamp(0, 1).cpu(), model.classes[task.box(each).argmax()])
            for name, each in stages.items()
        ]
        return tiles, (yield from trace_estimators(task, defence, clean, noisy))  # type: ignore[misc]
