"""The paper's three findings, over a whole set."""

from explorer.app.call import Answer, Call
from explorer.app.places import Charts, Place
from explorer.app.remedies import NO_BUDGET, notes_on
from explorer.app.runs import RunSection
from explorer.app.widgets import column, row
from explorer.app.workspace import ATTACK_CONTROLS, Workspace
from explorer.plots import causes

_RECORDED = {"cifar10-vit": "effects-cifar10-vit", "DeiT-Tiny": "effects-deit-tiny"}
_LIVE_IMAGES = 20


class WholeSetsSection(RunSection):
    title = "Whole sets"
    activity, recorded = "Removing patches", _RECORDED
    sidebar = ATTACK_CONTROLS

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table, self.notes, self.plots = Place(), Place(), Charts(3, least=220)
        self.layout = column(
            row(self.runs, self.running.starter(f"Run live on the sidebar's first {_LIVE_IMAGES} images")),
            self.running.line,
            self.running.dims(self.table, self.plots, self.notes),
        )

    def draw(self) -> list[Answer]:
        workspace = self.workspace
        attack = workspace.attack_on(workspace.first(_LIVE_IMAGES))
        reversal = workspace.reversal_of(attack, workspace.state["norm"])
        call = Call("compare_effects", workspace.model, attack, reversal=reversal and reversal.called(title="reversed"))
        answer = self.offer(workspace.subject and call, "" if workspace.eps else NO_BUDGET)
        self.table.draw(causes.effect_table, answer.value)
        self.plots.draw(causes.effect_figures, answer.value)
        self.notes.draw(notes_on, answer.value)
        return [answer]
