"""The detector: the selected image's groups with their votes, and ROC curves over a whole set."""

from explorer.app.call import Answer, Call, Part
from explorer.app.image_section import ImageSection
from explorer.app.places import Charts, Place
from explorer.app.remedies import NO_BUDGET, notes_on
from explorer.app.runs import RunSection
from explorer.app.scheduler import Lane
from explorer.app.widgets import column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.causal.votes import Votes, group_votes
from explorer.core.fingerprint import unseen_in
from explorer.plots import cards, causes

_MOST_LIVE_IMAGES = 100
_RECORDED = {"cifar10-vit": "detectors-cifar10-vit", "DeiT-Tiny": "detectors-deit-tiny"}
# The sets that are like those on which each recorded run set its thresholds.
_LIKE = {"Recorded: cifar10-vit": ("cifar10-sample", "cifar10"), "Recorded: DeiT-Tiny": ("photos",)}


class DetectorSection(ImageSection, RunSection):
    title = "The detector"
    activity, recorded = "Comparing", _RECORDED

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.voting = self.work(Lane.FOLLOWING, "Voting")
        self.votes, self.verdict, self.table, self.notes = Place(), html_pane(), Place(), Place()
        self.plots = Charts(3, least=220)
        self.layout = column(
            self.strip,
            self.voting.dims(self.votes, self.verdict),
            *self.attack_lines,
            self.voting.line,
            row(self.runs, self.running.starter("Run live on the sidebar's images")),
            self.running.line,
            self.running.dims(self.table, self.plots, self.notes),
        )

    def draw(self) -> list[Answer]:
        workspace, run = self.workspace, self.offer(*self._call())
        self.table.draw(causes.detector_table, run.value)
        self.plots.draw(causes.roc_figures, run.value)
        self.notes.draw(notes_on, run.value)
        self.follow_attack()
        votes = self.voting.task.follow(workspace.on_the_attack(group_votes, "votes"), workspace.attacking)
        self.votes.draw(causes.group_tiles, votes)
        self.verdict.object = "" if votes is None else cards.paragraph(self._verdict(votes, run))
        return [*self.voting.task.shown(), run]

    def _call(self) -> tuple[Call | None, str]:
        workspace = self.workspace
        count = 0 if workspace.subject is None else min(len(workspace.subject.images), _MOST_LIVE_IMAGES)
        if count < 4:
            return None, "This needs at least 4 images: half of them set the threshold." if count else ""
        # Every other image calibrates. Few images can only set a loose false-alarm rate.
        others, images = (Part(workspace.first(count), slice(first, count, 2)) for first in (0, 1))
        options = {**workspace.budget, "false_alarm": max(0.05, 1 / ((count + 1) // 2))}
        call = Call("compare_detectors", workspace.model, images, calibration=others, **options)
        return call, "" if workspace.eps else NO_BUDGET

    def _verdict(self, votes: Votes, run: Answer) -> str:
        """A threshold holds only for the model, and the kind of images, that it was set on."""
        workspace, subject = self.workspace, self.workspace.subject
        if self.runs.is_live and isinstance(run.call, Call):
            model, images = run.call.arguments[0], run.call.arguments[1].whole.whole
            fits, set_on = (model, images) == (workspace.model, workspace.images), images.title
        else:
            # A recorded run names the weights alone, which is enough for a network that was built from its file.
            fits = subject is not None and subject.model.blueprint is not None
            fits, set_on = fits and workspace.state["images"] in _LIKE[self.runs.menu.value], "the recorded run"
        if not fits or run.value.model_hash != votes.model_hash:
            return "The run below is for another model, or other images: run it live for a threshold."
        if unseen := unseen_in(votes.model_identity):
            return f"No threshold is applied: the model depends on {unseen}, which may have changed since the run."
        limit = float(run.value.thresholds[0])
        flagged = [name for name, score in zip(("clean", "adversarial"), votes.scores, strict=True) if score > limit]
        return f"At a threshold of {limit:.1f}, from {set_on}, flagged: {' and '.join(flagged) or 'neither'}."
