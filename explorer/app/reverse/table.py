"""The reversal over a whole set, beside its controls and the attacks that are aimed at it."""

from explorer.app.call import Answer, Call
from explorer.app.places import Charts, Place
from explorer.app.remedies import NO_BUDGET, notes_on
from explorer.app.runs import RunSection
from explorer.app.widgets import column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.plots import cards, reversal
from explorer.plots.style import STAGE_COLOURS

_RECORDED = {each: f"reversal-{each}" for each in ("cifar10-robust", "cifar10-standard")}
_LIVE_IMAGES = 20
_NO_HEAD = "This needs a model with a contrastive head: fit one under Step by step."


class TableSection(RunSection):
    title = "The honest table"
    activity, recorded = "Comparing", _RECORDED
    sidebar = ("norm", "budget")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table, self.notes, self.plots = Place(), html_pane(), Charts(2)
        keys = (html_pane(cards.legend(each.items())) for each in (STAGE_COLOURS, reversal.BUDGET_COLOURS))
        self.layout = column(
            row(self.runs, self.running.starter(f"Run live on the sidebar's first {_LIVE_IMAGES} images")),
            self.running.line,
            self.running.dims(self.table, row(*keys), self.plots, self.notes),
        )

    def draw(self) -> list[Answer]:
        workspace, call, obstacle = self.workspace, None, ""
        if workspace.subject is not None:
            model, images = workspace.model_with_head, workspace.first(_LIVE_IMAGES)
            call = Call("compare_reversal", model, images, **workspace.budget)
            obstacle = _NO_HEAD if model is None else "" if workspace.eps else NO_BUDGET
        answer = self.offer(call, obstacle, first=workspace.state["model"])
        self.table.draw(reversal.honest_table, answer.value)
        self.plots.draw(reversal.comparison_figures, answer.value)
        self.notes.object = reversal.mean_cancellation(answer.value) + notes_on(answer.value)
        return [answer]
