"""Accuracy against the pairing weight, on MNIST."""

from dataclasses import replace

from explorer.app import catalog
from explorer.app.call import Answer, Call
from explorer.app.page import Section
from explorer.app.places import Charts
from explorer.app.remedies import notes_on
from explorer.app.scheduler import Lane
from explorer.app.widgets import column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.plots import cards, defences
from explorer.training.settings import SweepSettings

_METHODS = ("alp", "clp", "logit-squeezing")
_HOW_TO_READ = (
    "Each point is a model trained from the same seed; bands are 95% intervals over images, not over seeds. "
    "What lies between the blue line and the orange one is robustness that only a weak attack reports."
)


class SweepSection(Section):
    """Each method has a task of its own, whose live sweep takes the place of the recorded one."""

    title = "Pairing weight"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.method = self.controls.menu("method", "Method", _METHODS, _METHODS[-1])
        self.epochs = self.controls.option(SweepSettings, "epochs", "epochs", "Epochs", default=5, end=20)
        self.sweeps = {each: self.work(Lane.LONG, f"Sweeping {each}") for each in _METHODS}
        self.starters = {name: each.starter("Sweep live on mnist-sample") for name, each in self.sweeps.items()}
        self.plots, self.table = Charts(len(_METHODS), least=220), html_pane()
        self.layout = column(
            self.plots,
            html_pane(cards.legend(defences.SWEEP_COLOURS.items()) + cards.paragraph(_HOW_TO_READ, "muted")),
            row(self.method, self.epochs, *self.starters.values()),
            *(each.line for each in self.sweeps.values()),
            self.table,
        )

    def draw(self) -> list[Answer]:
        workspace, chosen, answers = self.workspace, self.method.read(), {}
        options = {"eps": 0.3, "epochs": self.epochs.read(), "batch_size": 64, "test_count": 100}
        options["device"] = workspace.device_option
        for method, status in self.sweeps.items():
            status.task.offer(Call("sweep_pairing", "mnist-sample", "mnist-sample", method=method, **options))
            self.starters[method].visible = method == chosen
            (answer,) = status.task.shown() or [catalog.recorded(f"sweep-{method}")]
            answers[method] = replace(answer, call=answer.call.called(method.replace("-", "_")))
        self.plots.draw(defences.titled_sweeps, {_title(name, each): each.value for name, each in answers.items()})
        self.table.object = defences.attack_table(answers[chosen].value) + notes_on(answers[chosen].value)
        return list(answers.values())

    def unlinkable(self) -> list[str]:
        return [f"the live sweep of {name}" for name, each in self.sweeps.items() if each.task.answer is not None]


def _title(method: str, sweep: Answer) -> str:
    return f"{method}, {sweep.mark.lower() or ('recorded' if sweep.value.command else 'live')}"
