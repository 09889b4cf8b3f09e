"""All that one visitor has, and the calls that the sidebar stands for, which the pages share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from explorer.app import budgets
from explorer.app.call import Answer, Call, Expression, Given, Part
from explorer.app.scheduler import Lane
from explorer.app.shelf import YOUR_IMAGES, YOUR_MODEL, Own, Shelf, first
from explorer.app.state import State
from explorer.app.task import Tasks
from explorer.app.visitor import current_visitor
from explorer.attacks.methods import METHODS
from explorer.attacks.result import AttackResult
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet
from explorer.data.public_sets import PUBLIC_SETS
from explorer.reversal.result import ReversalResult
from explorer.run.inputs import open_inputs
from explorer.threats.norms import usual_budget

ATTACK_CONTROLS = ("attack", "norm", "budget", "steps", "stride", "target")
# The others take one step, or so many that the slider would be no use.
STEPPED_METHODS = [name for name, each in METHODS.items() if 1 < each.steps <= 100 and "{steps}" in each.title]
NONE = "none"
FIRST_COUNT = 20


class Subject(NamedTuple):
    """A model, with images that fit it."""

    model: Classifier
    images: ImageSet


def _prepare(model: Classifier, images: ImageSet) -> Subject:
    # Builds the fast path here, so that it does not hold up the sliders' lane.
    return Subject(model, open_inputs(model, images).images)


class Workspace:
    """Loading leads to the attack, and that to the reversal."""

    def __init__(self, own: Own) -> None:
        self.visitor, self.state = current_visitor(), State()
        self.draw: Callable[[], None] = lambda: None
        """Set by the screen that shows this workspace now."""
        self.tasks = Tasks(self.visitor, self.redraw)
        self.shelf = Shelf(own, self.tasks.kept)
        self.loading = self.tasks.get("loading", Lane.LOADING, "Loading")
        self.attacking = self.tasks.get("attacking", Lane.QUICK, "Attacking")
        self.reversing = self.tasks.get("reversing", Lane.FOLLOWING, "Reversing")
        self.evaluating = self.tasks.get("evaluating", Lane.LONG, "Evaluating")
        self.heads: dict[Expression, Expression] = {}
        """For each model that was given a head on the page, the call that fitted it."""
        self.curves: dict[str, Answer] = {}
        """The certified curves that were run or uploaded, by name."""
        self.model_at_training: Expression | None = None
        """What the sidebar held when a training last gave news."""
        self.files: dict[str, Any] = {}
        """Uploads that wait in a form."""
        self.outbox: list[dict[str, Any]] = []
        """What the browser is to copy or save."""

    def redraw(self, *_: object) -> None:
        """A drawing changes widgets, whose watchers then come here and have nothing to add."""
        if not self.state.is_being_drawn:
            self.state.is_being_drawn = True
            try:
                self.draw()
            finally:
                self.state.is_being_drawn = False

    def choose(self, choices: dict[str, Any]) -> None:
        for key, value in choices.items():
            self.state.choose(key, value)
        self.redraw()

    def send(self, message: dict[str, Any]) -> None:
        self.outbox.append(message)
        self.redraw()

    @property
    def subject(self) -> Subject | None:
        return self.loading.value if self.loading.is_done else None

    @property
    def model(self) -> Expression:
        """Behind the chosen defence, so that every attack is aimed at that."""
        model, name = self.shelf.model(self.state["model"], self.state["device"]), self.state["defence"]
        if name == NONE:
            return model
        purifier = Given(f"your_defences[{name!r}]", self.shelf.own.defences[name])
        return Call("bpda", model, purifier).called("defended", f"{model.title} behind {name}")

    @property
    def images(self) -> Expression:
        return self.shelf.images(self.state["images"], self.state["model"], self.state["device"])

    def first(self, count: int) -> Expression:
        return first(count, self.images, None if self.subject is None else len(self.subject.images))

    def image(self) -> Expression:
        index = self.state["image"]
        name = index if self.subject is None else self.subject.images.names[index]
        return Part(self.images, index).called(title=f"image {name} of {self.images.title}")

    @property
    def channels(self) -> int:
        return 3 if self.loading.answer is None else self.loading.answer.value.images.images.shape[1]

    @property
    def eps(self) -> float:
        return budgets.at_notch(self.state["budget"], self.state["norm"], self.channels)

    @property
    def budget(self) -> dict[str, Any]:
        return {"eps": self.eps, "norm": self.state["norm"]}

    @property
    def device_option(self) -> str | None:
        return self.shelf.device_option(self.state["device"])

    def load(self) -> None:
        is_at_hand = self.state["model"] in self.shelf.model_names() and self.state["images"] not in PUBLIC_SETS
        self.loading.lane = Lane.LOADING if is_at_hand else Lane.DOWNLOADING
        self.loading.follow(Call(_prepare, self.model, self.images))

    @property
    def given_result(self) -> AttackResult | None:
        """The result that the dashboard was opened on, while its model and images are the ones chosen."""
        is_chosen = [self.state[each] for each in ("model", "images", "defence")] == [YOUR_MODEL, YOUR_IMAGES, NONE]
        return self.shelf.own.result if is_chosen else None

    def evaluation(self) -> Expression | None:
        if self.subject is None:
            return None
        if self.given_result is not None:
            return Given("your_result", self.given_result).called("whole", "the dashboard's own result")
        norm = self.state["norm"]
        eps = budgets.ladder(self.state["budget"], norm, self.channels)
        return Call("evaluate", self.model, self.first(self.state["count"]), eps=eps, norm=norm).called("whole")

    @property
    def is_pinned(self) -> bool:
        """Whether the selected image's attack is its row of the evaluation, in place of the sidebar's attack."""
        is_a_row = self.given_result is not None or self.state["image"] < self.state["count"]
        return self.state["failure"] and is_a_row

    def attack_on(self, images: Expression) -> Call:
        state, eps = self.state, self.eps
        method, target = state["attack"], None if state["target"] == NONE else state["target"]
        if method in self.shelf.own.attacks:
            own = Given(f"your_attacks[{method!r}]", self.shelf.own.attacks[method])
            return Call("attack", self.model, images, method=own, name=method, **self.budget).called("adv")
        options = {
            "steps": state["steps"] if method in STEPPED_METHODS else None,
            "step_size": state["stride"] * eps if METHODS[method].takes_step_size else None,
            # Thousands of queries past the first flip would only keep the visitor waiting.
            "stop_early": METHODS[method].steps > 1000 or None,
        }
        return Call("attack", self.model, images, method=method, **self.budget, **options, target=target).called("adv")

    def follow_attack(self) -> AttackResult | None:
        """The selected image's, or the one before while that is on its way."""
        if self.subject is None:
            return self.attacking.follow(None, self.loading)
        if not self.is_pinned or (whole := self.evaluation()) is None:
            return self.attacking.follow(self.attack_on(self.image()))
        so_far, index = self.evaluating.follow(whole), self.state["image"]
        row = Part(whole, index).called("adv", f"{self.model.title}; {self.image().title}")
        # An evaluation's finished rows are final, so its gallery can be studied while it runs.
        if so_far is not None and not self.evaluating.is_stale and index < len(so_far):
            return self.attacking.follow(row, known={row: so_far[index]})
        return self.attacking.follow(row, self.evaluating)

    def on_the_attack(self, function: Any, variable: str, *arguments: Any, **options: Any) -> Call | None:
        """A call that takes the model and the selected image's attack, which must have been followed."""
        attack = self.attacking.wanted
        return None if attack is None else Call(function, self.model, attack, *arguments, **options).called(variable)

    @property
    def model_with_head(self) -> Expression | None:
        has_own = self.subject is not None and self.subject.model.head is not None
        return self.model if has_own else self.heads.get(self.model)

    def reversal_of(self, attack: Expression, norm: str, *, replay: bool | None = None) -> Call | None:
        if self.model_with_head is None:
            return None
        eps = usual_budget(norm, self.channels)
        return Call("reverse", self.model_with_head, attack, eps=eps, norm=norm, replay=replay).called("back")

    def follow_reversal(self) -> ReversalResult | None:
        """That of the selected image's attack, which must have been followed."""
        attack, given = self.attacking.wanted, self.given_result if self.is_pinned else None
        norm = self.state["norm"] if given is None else given.settings["norm"]
        return self.reversing.follow(attack and self.reversal_of(attack, norm, replay=True), self.attacking)
