"""The selected image's loss landscape, and its attributions before and after the attack."""

from typing import Any

import panel as pn

from explorer.app.live_plot import PlotRow
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.widgets import html_pane, option_buttons
from explorer.app.workspace import Workspace
from explorer.attacks.landscape import run_landscape
from explorer.attacks.settings import LandscapeSettings
from explorer.causal.attributions import run_attributions
from explorer.causal.settings import AttributionSettings
from explorer.plots import cards
from explorer.plots.landscapes import loss_map
from explorer.plots.pictures import attribution_maps

_SIDE = 200
_HOW_TO_READ = (
    "Left: the loss along the attack, and along noise of the same length; the "
    "white line is the decision boundary. Right: what each prediction rests on."
)


class CloserLook(pn.viewable.Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.title = html_pane(align="center")
        self.method = option_buttons(AttributionSettings, "method")
        self.method.param.update(sizing_mode=None, width=330)
        self.mapping, self.attributing = Task(Lane.FOLLOWING, "Mapping the loss"), Task(Lane.FOLLOWING, "Attributing")
        self.landscape, self.maps = PlotRow(1), PlotRow(2)
        self.method.param.watch(self._attribute, "value")
        self._drawn: object = None

    def __panel__(self) -> pn.Column:
        return pn.Column(
            pn.Row(self.title, self.method, sizing_mode="stretch_width"),
            self.mapping,
            self.attributing,
            pn.Row(self.landscape, self.maps),
            html_pane(cards.paragraph(_HOW_TO_READ, "muted")),
            sizing_mode="stretch_width",
        )

    def draw(self) -> None:
        attack, subject = self.workspace.attack, self.workspace.subject
        if attack is self._drawn:
            return
        self._drawn = attack
        self.mapping.stop()
        self.title.object = (
            "" if attack is None else cards.paragraph(f"Image {attack.names[0]}: {attack.origin}", "heading")
        )
        if attack is None or subject is None:
            self.landscape.draw()
        else:
            # Large images get a coarser grid, since each point is a forward pass.
            settings = LandscapeSettings(points=25 if attack.images.shape[-1] <= 96 else 13)
            run = run_landscape(subject.model, attack, settings)
            self.mapping.start(run, lambda result: self.landscape.draw([loss_map(result, 0, _SIDE)]))
        self._attribute()

    def _attribute(self, *_: Any) -> None:
        attack, subject = self.workspace.attack, self.workspace.subject
        self.attributing.stop()
        if attack is None or subject is None:
            self.maps.draw()
            return
        self.attributing.start(
            run_attributions(subject.model, attack, AttributionSettings(method=self.method.value)),
            lambda result: self.maps.draw(attribution_maps(result, [0], _SIDE)),
            on_failure=self.maps.draw,
        )
