"""The paper's three findings, over a whole set."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import code
from explorer.app.live_plot import PlotRow
from explorer.app.run_chooser import RunChooser, RunSection
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.task import Task
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Subject, Workspace
from explorer.attacks.attack import run_attack
from explorer.attacks.settings import AttackSettings
from explorer.causal.compare_effects import EffectComparison, run_effect_comparison
from explorer.causal.settings import RegionSettings
from explorer.core.progress import Run, stage
from explorer.plots import cards, causes
from explorer.plots.style import STAGE_COLOURS
from explorer.reversal.reverse import run_reversal

_LIVE_IMAGES = 20


class WholeSetsSection(RunSection):
    title = "Whole sets"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.runs = RunChooser({"cifar10-vit": "effects-cifar10-vit", "DeiT-Tiny": "effects-deit-tiny"}, self.refresh)
        start = pmui.Button(
            label=f"Run live on the sidebar's first {_LIVE_IMAGES} images", align="center", on_click=self._start
        )
        self.task = Task(Lane.LONG, "Removing patches")
        self.table, self.notes = html_pane(), html_pane()
        self.plots = PlotRow(3, sizing_mode="stretch_width")
        self.layout = pn.Column(
            row(self.runs, start), self.task, self.table, self.plots, self.notes, sizing_mode="stretch_width"
        )

    def _start(self, _: Any) -> None:
        if (subject := self.workspace.subject) is not None:
            view = self.workspace.view
            self.task.start(
                _run(subject, view.attack_settings(), view.target), self.runs.shower(self._live_code(subject))
            )

    def _live_code(self, subject: Subject) -> list[str]:
        workspace, reversal = self.workspace, None
        if subject.model.head is not None:
            reversal = code.reversal_source(subject.reversal_settings(workspace.view.norm))
        return [
            *code.subject_lines(workspace, with_head=True),
            f"adv = {code.attack_source(workspace, code.first_images(_LIVE_IMAGES))}",
            f"result = {call('compare_effects', code.MODEL, code.ADVERSARIAL, reversal=reversal)}",
        ]

    def draw(self) -> None:
        result = cast(EffectComparison, self.runs.result)
        self.table.object = causes.effect_table(result) + cards.legend(
            (each, STAGE_COLOURS[each]) for each in result.stages
        )
        self.plots.draw(causes.effect_figures(result))
        self.notes.object = cards.command(result.command)


def _run(subject: Subject, settings: AttackSettings, target: Any) -> Run[EffectComparison]:
    attack = yield from stage(run_attack(subject.model, subject.images[:_LIVE_IMAGES], settings, target=target), 0, 0.1)
    reversal = None
    if subject.model.head is not None:
        reversal = yield from stage(
            run_reversal(subject.model, attack, subject.reversal_settings(settings.norm)), 0.1, 0.1
        )
    return (
        yield from stage(run_effect_comparison(subject.model, attack, RegionSettings(), reversal=reversal), 0.2, 0.8)
    )
