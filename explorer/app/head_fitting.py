"""The offer to fit a contrastive head, for a model that has none."""

from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Workspace
from explorer.plots import cards

_FITTED_ON_SHOWN = (
    "This head was fitted on the very images shown, or crops of them, which flatters it. "
    "For a fair one, give fit_reverser thousands of others."
)


def head_fitting(workspace: Workspace) -> pn.Row:
    button = pmui.Button(
        label="Fit a contrastive head", size="small", width=180, align="center", on_click=lambda _: workspace.fit_head()
    )
    note = html_pane(cards.paragraph(_FITTED_ON_SHOWN, "warning"))
    task = pn.Column(workspace.fitting, sizing_mode="stretch_width")

    def follow(*_: Any) -> None:
        subject = workspace.subject
        button.visible = task.visible = subject is not None and subject.model.head is None
        note.visible = subject is not None and subject.head_saw_images

    workspace.param.watch(follow, "subject")
    follow()
    return row(button, task, note)
