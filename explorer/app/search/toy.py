"""A bandit whose arms are known, which answers at once to its sliders."""

from explorer.app.call import Answer, Call
from explorer.app.page import Section
from explorer.app.places import Charts, Place
from explorer.app.scheduler import Lane
from explorer.app.widgets import column, row
from explorer.app.workspace import Workspace
from explorer.nas.result import RULE_NAMES
from explorer.nas.settings import SearchSettings
from explorer.nas.toy import ARMS, arm_mean
from explorer.plots import bandit, cards, cells

_SLIDERS = {
    "rounds": ("Rounds T", {"end": 10}),
    "smoothing": ("Lambda", {"default": 0.7, "start": 0.05, "step": 0.05}),
    "exploration": ("Exploration", {"default": 1.0, "end": 1, "step": 0.01}),
    "noise": ("Reward noise", {"default": 0.05, "end": 0.2, "step": 0.01}),
    "seed": ("Seed", {"start": 0, "end": 20}),
}


class ToySection(Section):
    title = "Known arms"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.rule = self.controls.menu("toy_rule", "Rule", {RULE_NAMES[each]: each for each in ("published", "tuned")})
        self.sliders = {
            name: self.controls.option(SearchSettings, name, f"toy_{name}", label, **bounds)  # type: ignore[arg-type]
            for name, (label, bounds) in _SLIDERS.items()
        }
        self.searching, self.outcome, self.key = self.work(Lane.QUICK, "Searching"), Place(), Place()
        self.bands, self.rewards = Charts(live=True, least=330), Charts(live=True)
        self.table, sliders = Place(min_width=400, max_width=470), list(self.sliders.values())
        self.layout = column(
            row(self.rule, *sliders[:2]),
            row(*sliders[2:]),
            self.searching.dims(self.outcome, row(self.bands, self.table), self.rewards, self.key),
            self.searching.line,
        )

    def draw(self) -> list[Answer]:
        rule, options = self.rule.read(), {name: each.read() for name, each in self.sliders.items()}
        self.sliders["smoothing"].widget.disabled = rule == "tuned"
        options |= {"smoothing": None} if rule == "tuned" else {}
        call = Call("search", arm_mean, edges=["arm"], operations=list(ARMS), rule=rule, **options, baselines=True)
        task = self.searching.task
        result = task.follow(call.called("result"))
        self.outcome.draw(cells.toy_outcome, result)
        self.bands.draw(bandit.edge_bands, result, "arm", height=260)
        self.rewards.draw(bandit.reward_curves, result, height=200)
        self.table.draw(cells.edge_table, result, "arm")
        self.key.draw(cards.legend, result and bandit.reward_key(result))
        return task.shown()
