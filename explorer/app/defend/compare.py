"""Models side by side, under weak and strong attacks."""

from explorer.app import budgets
from explorer.app.call import Answer, Call
from explorer.app.places import Charts
from explorer.app.remedies import NO_BUDGET, notes_on
from explorer.app.runs import RunSection
from explorer.app.shelf import first
from explorer.app.widgets import column, html_pane, muted, row
from explorer.app.workspace import Workspace
from explorer.plots import cards, defences
from explorer.threats.norms import describe_distance

_RECORDED = {"MNIST": "defences-mnist", "CIFAR-10": "defences-cifar10"}
_LIVE_IMAGES = 100
_HOW_TO_READ = (
    "Logits of the label (blue) and its strongest rival (orange): pairing holds them to the diagonal, and squeezing "
    "shrinks the axes. Beside them, the loss around the first image, where bumps are what stalls a weak attack."
)


class CompareSection(RunSection):
    title = "Side by side"
    activity, recorded = "Comparing", _RECORDED
    sidebar = ("norm",)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        controls = self.controls
        self.models = controls.several("models", "Models to compare live", workspace.shelf.model_names(), [])
        self.eps = controls.field("eps", "Budget ε", width=90)
        self.table, self.notes, self.efforts = html_pane(), html_pane(), Charts(2)
        self.chosen = controls.menu("closer", "Look closer at", {"": 0}), controls.menu("beside", "Beside", {"": 0})
        self.looks = [Charts(2, fixed=True) for _ in self.chosen]
        looks = [column(*each, min_width=500) for each in zip(self.chosen, self.looks, strict=True)]
        self.layout = column(
            row(self.runs, self.models, self.eps, self.running.starter("Compare")),
            self.running.line,
            self.running.dims(self.table, self.efforts, row(*looks), muted(_HOW_TO_READ), self.notes),
        )

    def draw(self) -> list[Answer]:
        answer = self.offer(*self._call())
        result = answer.value
        self.table.object = defences.attack_table(result) + cards.legend(defences.model_colours(result).items())
        self.efforts.draw(defences.effort_curves, result)
        self.notes.object = defences.about_the_attacks(result) + notes_on(result)
        rows = {name: place for place, name in enumerate(result.models)}
        for menu, look, place in zip(self.chosen, self.looks, (min(1, len(rows) - 1), len(rows) - 1), strict=True):
            look.draw(defences.closer_look, result, menu.read(rows, place, basis=answer.call), side=135)
        return [answer]

    def _call(self) -> tuple[Call | None, str]:
        shelf, state = self.workspace.shelf, self.workspace.state
        names, norm = self.models.read(shelf.model_names()), state["norm"]
        images_name = shelf.images_to_suit(names[0], state["images"]) if names else ""
        # Digits are defended at three times the budget at which undefended models are studied.
        is_digits = images_name.startswith("mnist") or not names
        usual = budgets.at_notch(budgets.USUAL_NOTCH * (3 if is_digits else 1), norm, 1 if is_digits else 3)
        eps = self.eps.number(describe_distance(norm, usual), basis=norm)
        if not names:
            return None, "Choose the models to compare."
        models = {name: shelf.model(name, state["device"]) for name in names}
        images = first(_LIVE_IMAGES, shelf.images(images_name, names[0], state["device"]))
        call = Call("compare_defences", models, images, eps=usual if eps is None else eps, norm=norm)
        return call, NO_BUDGET if eps == 0 else ""
