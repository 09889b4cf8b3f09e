"""The detector: the selected image's groups with their votes, and ROC curves over a whole set."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import panel as pn
import panel_material_ui as pmui
import torch

from explorer.app import code
from explorer.app.live_plot import PlotRow
from explorer.app.run_chooser import RunChooser, RunSection
from explorer.app.scheduler import Lane
from explorer.app.script import Source, call
from explorer.app.strip import image_strip
from explorer.app.task import Task, in_one_step
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Subject, Workspace
from explorer.attacks.result import AttackResult
from explorer.causal.compare_detectors import run_detector_comparison
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.groups import Groups
from explorer.causal.interventions import pixel_mask
from explorer.causal.settings import DetectorTrialSettings, DetectSettings
from explorer.core.classifier import Classifier
from explorer.core.fingerprint import unseen_in
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.plots import cards, causes
from explorer.plots.tiles import classified

_MOST_LIVE_IMAGES = 100


class DetectorSection(RunSection):
    title = "The detector"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.runs = RunChooser(
            {"cifar10-vit": "detectors-cifar10-vit", "DeiT-Tiny": "detectors-deit-tiny"}, self.refresh
        )
        start = pmui.Button(label="Run live on the sidebar's images", align="center", on_click=self._start)
        self.voting, self.task = Task(Lane.FOLLOWING, "Voting"), Task(Lane.LONG, "Comparing")
        self._drawn: DetectorComparison | None = None
        self.votes, self.table, self.notes = html_pane(), html_pane(), html_pane()
        self.plots = PlotRow(3, sizing_mode="stretch_width")
        self.layout = pn.Column(
            image_strip(workspace),
            self.voting,
            self.votes,
            row(self.runs, start),
            self.task,
            self.table,
            self.plots,
            self.notes,
            sizing_mode="stretch_width",
        )
        workspace.param.watch(self.refresh, "attack")

    def _start(self, _: Any) -> None:
        if (subject := self.workspace.subject) is None:
            return
        # Every other image calibrates. Few images can only set a loose false-alarm rate.
        others, images = subject.images[:_MOST_LIVE_IMAGES:2], subject.images[1:_MOST_LIVE_IMAGES:2]
        if len(images) < 2:
            self.task.show_error("This needs at least 4 images: half of them set the threshold.")
            return
        view = self.workspace.view
        options = {"eps": view.eps, "norm": view.norm, "false_alarm": max(0.05, 1 / len(others))}
        halves = [Source(f"images[{first}:{_MOST_LIVE_IMAGES}:2]") for first in (0, 1)]
        source = call("compare_detectors", code.MODEL, halves[1], calibration=halves[0], **options)
        self.task.start(
            _run(subject.model, images, others, options),
            self.runs.shower([*code.subject_lines(self.workspace), f"result = {source}"]),
        )

    def draw(self) -> None:
        result, attack, subject = (
            cast(DetectorComparison, self.runs.result),
            self.workspace.attack,
            self.workspace.subject,
        )
        if result is not self._drawn:
            self._drawn = result
            self.table.object = causes.detector_table(result) + cards.legend(causes.DETECTOR_COLOURS.items())
            self.plots.draw(causes.roc_figures(result))
            self.notes.object = cards.warnings(result.warnings) + cards.command(result.command)
        if attack is None or subject is None:
            self.voting.stop()
            self.votes.object = ""
        else:
            self.voting.start(
                in_one_step(partial(_votes, subject, attack, result)), partial(setattr, self.votes, "object")
            )


def _run(model: Classifier, images: ImageSet, others: ImageSet, options: dict[str, Any]) -> Run[DetectorComparison]:
    result = yield from run_detector_comparison(model, images, DetectorTrialSettings(**options), calibration=others)
    return replace(result, model_identity=model.identity())


def _votes(subject: Subject, attack: AttackResult, calibrated: DetectorComparison) -> str:
    runner, identity = subject.model.runner_and_identity(attack.images.shape[1:])
    groups, images = Groups(runner, DetectSettings()), torch.cat([attack.clean, attack.images]).to(runner.device)
    whole, alone, scores = (each.cpu() for each in groups.read_all(images))
    masks, rows = pixel_mask(groups.intervention, groups.masks).bool().cpu(), []
    for title, image, logits, parts in zip(("Clean", "Adversarial"), images.cpu(), whole, alone, strict=True):
        shown = zip([image, *image.where(masks, 0.5)], [logits, *parts], strict=True)
        titles = [title, *(f"Group {each + 1}" for each in range(len(masks)))]
        tiles = [classified(name, *each, attack, 0) for name, each in zip(titles, shown, strict=True)]
        rows.append(cards.tile_row([replace(each, bars=[]) for each in tiles], small=True))
    text = (
        f"Each group is classified alone, by {groups.intervention.name}. Their mean features lie {scores[0]:.1f} from "
        f"the whole clean image's, and {scores[1]:.1f} from the adversarial one's. "
    )
    # A recorded run names the weights alone, which is enough for a network that was built from its file.
    is_recorded = not calibrated.model_identity and subject.model.blueprint is not None
    if calibrated.model_identity == identity or (is_recorded and calibrated.model_hash == runner.weights_hash):
        limit = float(calibrated.thresholds[0])
        flagged = [name for name, score in zip(("clean", "adversarial"), scores, strict=True) if score > limit]
        text += f"At a threshold of {limit:.1f}, flagged: {' and '.join(flagged) or 'neither'}."
    elif unseen := unseen_in(identity):
        text += f"No threshold is applied: the model depends on {unseen}, which may have changed since the run below."
    else:
        text += "The run below is for another model: run it live for a threshold."
    return "".join(rows) + cards.paragraph(text)
