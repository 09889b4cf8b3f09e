"""Interventions on patches that the visitor chooses."""

from functools import partial

import param
from panel.custom import JSComponent

from explorer.app.call import Answer, Call
from explorer.app.controls import Control
from explorer.app.image_section import ImageSection
from explorer.app.page import figure_of
from explorer.app.places import Place
from explorer.app.scheduler import Lane
from explorer.app.state import State, some_of
from explorer.app.widgets import button, column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.attacks.result import AttackResult
from explorer.causal.by_hand import KEEP, REMOVE, REPAIR, run_repair
from explorer.causal.result import EffectResult
from explorer.plots import boards, cards
from explorer.plots.figure_files import Captioned
from explorer.plots.pictures import tile_grid
from explorer.plots.tiles import Tile, attack_tiles, classified

_ACTIONS = {"Remove them": REMOVE, "Undo the attack there": REPAIR, "Keep the attack only there": KEEP}
_DONE = {REMOVE: "removed", REPAIR: "repaired", KEEP: "attacked"}
_HOW_TO = "Click a patch of the map, or drag a box; or use the arrow keys and Space. Hovering shows a patch's effect."


class Board(JSComponent):
    markup = param.String(doc="From `boards.board`.")
    columns = param.Integer(1)
    chosen = param.List(item_type=int)

    _esm = "board.js"
    _stylesheets = [cards.STYLESHEET]  # noqa: RUF012


class ByHandSection(ImageSection):
    title = "By hand"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.board = Place(Board(width=270, margin=(0, 10)))
        self.action = self.controls.buttons("action", _ACTIONS, 540, REPAIR)
        self.patches = Control(self.controls, "patches", self.board.widget, [], "chosen")
        self.mapping = self.work(Lane.FOLLOWING, "Removing patches")
        self.answering = self.work(Lane.QUICK, "Classifying")
        self.repairing = self.work(Lane.FOLLOWING, "Repairing")
        self.repairing.is_on_show, self.repairing.task.on_answer = False, partial(_choose_the_repair, workspace.state)
        self.heading, self.note, self.outcome = html_pane(), html_pane(), html_pane()
        self.tiles = Place(max_width=450)
        self._edited: list[Tile] = []
        clear = button("Clear", lambda: workspace.choose({self.patches.key: []}), outlined=True)
        buttons = row(self.repairing.starter("Find a small repair", outlined=True), clear)
        left = self.mapping.dims(self.heading, self.board, self.note, width=290)
        right = column(self.answering.dims(self.tiles), buttons, self.outcome, self.repairing.line, self.answering.line)
        self.layout = column(self.strip, row(self.action), row(left, right), *self.attack_lines, self.mapping.line)

    def draw(self) -> list[Answer]:
        workspace, action = self.workspace, self.action.read()
        attack = self.follow_attack()
        effects = self.mapping.task.follow(workspace.on_the_attack("causal_effects", "effects"), workspace.attacking)
        self._draw_board(effects)
        call = None
        # The map tells how many patches there are.
        if attack is not None and effects is not None and not self.mapping.task.is_stale:
            patches = self.patches.settle(some_of(range(effects.effects[0].numel())), basis=workspace.image())
            call = workspace.on_the_attack("intervene", "edited", sorted(patches), action)
        task = self.answering.task
        edited = task.follow(call, self.mapping.task if call is None else None)
        if edited is None or task.is_done:
            self.tiles.draw(self._tiles, edited and task.answer, attack)
        self._draw_repair(workspace.on_the_attack(run_repair, "repair") if workspace.attacking.is_done else None)
        return [*self.mapping.task.shown(), *task.shown()]

    def _draw_board(self, effects: EffectResult | None) -> None:
        self.board.draw(boards.board, effects, 0, effects and boards.largest_effect(effects))
        self.heading.object = self.note.object = ""
        if effects is not None:
            self.board.widget.columns, explained = effects.effects.shape[2], effects.classes[effects.explained[0]]
            self.heading.object = cards.paragraph(f"For {explained}, by {effects.intervention}", "heading")
            self.note.object = cards.paragraph(_HOW_TO if effects.settings["exact"] else boards.PREVIEW, "muted")

    def _tiles(self, answer: Answer, attack: AttackResult) -> str:
        assert isinstance(answer.call, Call)
        (*_, patches, action), (pixels, logits) = answer.call.arguments, answer.value
        edited = classified(f"{len(patches)} {_DONE[action]}", pixels, logits, attack, 0)
        self._edited = [attack_tiles(attack, 0)[-1], edited]
        return cards.tile_row(self._edited) + cards.paragraph(attack.origin, "muted")

    def _draw_repair(self, call: Call | None) -> None:
        task, text = self.repairing.task, ""
        task.offer(call)
        task.drop_unless(call)
        if task.is_done and (self.action.value, sorted(self.patches.value)) == (REPAIR, task.value):
            found = f"Repairing these {len(task.value)} patches restores the label."
            text = cards.paragraph(found if task.value else "The attack failed, so there is nothing to repair.")
        self.outcome.object = text

    def figures(self) -> list[Captioned]:
        edits = self.answers[-1:] if self.answering.task.is_done else []
        return [*super().figures(), *(figure_of(each, "By hand", tile_grid([self._edited], "")) for each in edits)]


def _choose_the_repair(state: State, answer: Answer) -> None:
    state.choose(f"{ByHandSection.title}.action", REPAIR)
    state.choose(f"{ByHandSection.title}.patches", answer.value)
