"""The selected image's reversal, step by step."""

import panel as pn
import panel_material_ui as pmui

from explorer.app import code
from explorer.app.head_fitting import head_fitting
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page, figures_of
from explorer.app.strip import image_strip
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Workspace
from explorer.plots import cards
from explorer.plots.figure_files import Captioned
from explorer.plots.reversal import loss_path
from explorer.plots.tiles import reversal_tiles
from explorer.reversal.result import ReversalResult
from explorer.reversal.settings import ReverseSettings


class ReplaySection(Page):
    title = "Step by step"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        steps = ReverseSettings().steps
        self.step = pmui.IntSlider(
            label="Reversal step",
            end=steps,
            value=steps,
            size="small",
            marks=True,
            sizing_mode="stretch_width",
            margin=(0, 14),
        )
        self.tiles, self.about = html_pane(), html_pane()
        self.losses = LivePlot(loss_path(None))
        side = pn.Column(self.step, self.losses, width=370)
        self.layout = pn.Column(
            image_strip(workspace),
            head_fitting(workspace),
            row(self.tiles, side),
            self.about,
            sizing_mode="stretch_width",
        )
        self.step.param.watch(self.refresh, "value")
        workspace.param.watch(self.refresh, ["subject", "reversal"])

    def controls(self) -> Controls:
        return values_of(step=self.step)

    def code(self) -> list[str]:
        return code.reversal_lines(self.workspace)

    def figures(self) -> list[Captioned]:
        if (reversal := self.workspace.reversal) is None:
            return []
        return [*figures_of(reversal), Captioned(reversal.origin, loss_path(reversal, self.step.value))]

    def draw(self) -> None:
        reversal, subject, step = self.workspace.reversal, self.workspace.subject, self.step.value
        # The last reversal stays on screen while the next is on its way.
        if reversal is None and subject is not None and subject.model.head is not None:
            return
        self.losses.draw(loss_path(reversal, step))
        self.tiles.object = "" if reversal is None else cards.tile_row(reversal_tiles(reversal, 0, step))
        self.about.object = "" if reversal is None else _about(reversal, step)


def _about(reversal: ReversalResult, step: int) -> str:
    origins = cards.paragraph(f"{reversal.given_origin}. {reversal.origin}.", "muted")
    cosine, left = reversal.cancellation(step) if reversal.clean is not None else (None, None)
    if cosine is None or left is None or cosine.isnan().any():
        return origins
    text = (
        f"The reversal's cosine with the attack's opposite is {cosine[0]:.2f}, and the image lies {left[0]:.2f} times "
        "as far from the clean one as the attack put it. An exact undoing would give 1 and 0."
    )
    return cards.paragraph(text) + origins
