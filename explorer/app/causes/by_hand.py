"""Interventions on patches that the visitor chooses."""

from typing import Any

import panel as pn
import panel_material_ui as pmui
import param
from panel.custom import JSComponent
from torch import Tensor

from explorer.app import code
from explorer.app.causes.mapping import Mapping
from explorer.app.link import Controls, values_of
from explorer.app.page import Page, figures_of
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.strip import image_strip
from explorer.app.task import Task, in_one_step
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Workspace
from explorer.attacks.result import AttackResult
from explorer.causal.by_hand import KEEP, REMOVE, REPAIR, edit, run_repair
from explorer.causal.interventions import Intervention, choose_intervention
from explorer.causal.result import EffectResult
from explorer.plots import boards, cards
from explorer.plots.figure_files import Captioned
from explorer.plots.pictures import tile_grid
from explorer.plots.tiles import Tile, attack_tiles, classified

_ACTIONS = {"Remove them": REMOVE, "Undo the attack there": REPAIR, "Keep the attack only there": KEEP}
_HOW_TO = "Click a patch of the map, or drag a box. Hovering shows a patch's effect."


class Board(JSComponent):
    markup = param.String(doc="From `boards.board`.")
    columns = param.Integer(1)
    chosen = param.List(item_type=int)

    _esm = "board.js"
    _stylesheets = [cards.STYLESHEET]  # noqa: RUF012


class ByHandSection(Page):
    title = "By hand"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._edited: tuple[Intervention, AttackResult] | None = None
        self._place: object = None
        self._map: EffectResult | None = None
        self._tiles: list[Tile] = []
        self.board = Board(width=290, margin=(0, 10))
        self.action = pmui.RadioButtonGroup(options=_ACTIONS, value=REPAIR, size="small", width=620, align="center")
        look = {"variant": "outlined", "size": "small", "align": "center"}
        repair = pmui.Button(label="Find a small repair", on_click=self._find_repair, **look)
        clear = pmui.Button(label="Clear", on_click=lambda _: self.board.param.update(chosen=[]), **look)
        self.mapping, self.answering = Mapping(self._show_map), Task(Lane.QUICK, "Classifying")
        self.repairing = Task(Lane.FOLLOWING, "Repairing")
        self.heading, self.tiles, self.note = html_pane(), html_pane(max_width=450), html_pane()
        self.layout = pn.Column(
            image_strip(workspace),
            row(self.action, repair, clear),
            row(
                pn.Column(self.heading, self.board, self.note, width=310),
                self.tiles,
                pn.Column(self.repairing, self.answering, sizing_mode="stretch_width"),
            ),
            self.mapping.task,
            sizing_mode="stretch_width",
        )
        self.action.param.watch(self._answer, "value")
        self.board.param.watch(self._answer, "chosen")
        workspace.param.watch(self.refresh, "attack")

    def controls(self) -> Controls:
        return values_of(action=self.action) | {"patches": self.board.param.chosen}

    def code(self) -> list[str]:
        source = call("intervene", code.MODEL, code.ADVERSARIAL, sorted(self.board.chosen), self.action.value)
        return [
            *code.attack_lines(self.workspace),
            "effects = ex.causal_effects(model, adv)",
            f"image, logits = {source}",
        ]

    def figures(self) -> list[Captioned]:
        edited = [Captioned(self._tiles[-1].title, tile_grid([self._tiles], ""))] if self._tiles else []
        return [*figures_of(self._map), *edited]

    def draw(self) -> None:
        attack, subject = self.workspace.attack, self.workspace.subject
        for task in (self.mapping.task, self.repairing, self.answering):
            task.stop()
        self._edited, self._tiles = None, []
        if attack is None or subject is None:
            self.tiles.object = ""
            self._show_map(None)
            return
        intervention = choose_intervention(subject.model.runner(attack.images.shape[1:]))
        place = intervention.grid, attack.names
        if self._place not in (None, place):
            self.board.chosen = []
        self._place = place
        self._edited = intervention, attack
        self.mapping.start(subject.model, attack)
        self._answer()

    def _show_map(self, result: EffectResult | None) -> None:
        self._map = result
        if result is None:
            self.board.markup = self.heading.object = self.note.object = ""
            return
        self.board.param.update(
            markup=boards.board(result, 0, boards.largest_effect(result)), columns=result.effects.shape[2]
        )
        self.heading.object = cards.paragraph(
            f"For {result.classes[result.explained[0]]}, by {result.intervention}", "heading"
        )
        self.note.object = cards.paragraph(_HOW_TO if result.settings["exact"] else Mapping.PREVIEW, "muted")

    def _answer(self, *_: Any) -> None:
        self.repairing.stop()
        if self._edited is None:
            return
        (intervention, attack), action = self._edited, self.action.value
        patches = sorted(set(self.board.chosen) & set(range(intervention.grid[0] * intervention.grid[1])))

        def show(outcome: tuple[Tensor, Tensor]) -> None:
            title = f"{len(patches)} " + {REMOVE: "removed", REPAIR: "repaired", KEEP: "attacked"}[action]
            self._tiles = [attack_tiles(attack, 0)[-1], classified(title, *outcome, attack, 0)]
            self.tiles.object = cards.tile_row(self._tiles) + cards.paragraph(attack.origin, "muted")

        self.answering.start(in_one_step(lambda: edit(intervention, attack, patches, action)), show)

    def _find_repair(self, _: Any) -> None:
        def found(patches: list[int]) -> None:
            self.action.value, self.board.chosen = REPAIR, patches
            self.repairing.show_note(
                f"Repairing these {len(patches)} patches restores the label."
                if patches
                else "The attack failed, so there is nothing to repair.",
                [],
            )

        if self._edited is not None:
            self.repairing.start(run_repair(*self._edited), found)
