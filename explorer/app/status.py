"""The one component that shows how a call stands: waiting, running, stopped early, failed, out of date or done."""

from collections.abc import Callable
from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app.remedies import in_the_pages_words
from explorer.app.task import OUT_OF_DATE, UNFINISHED, Phase, Task
from explorer.app.widgets import button, column, html_pane
from explorer.plots import cards

STALE = "rx-stale"
# The delay spares a slider's quick answer a flicker.
_DIMMING = f":host(.{STALE}) {{ opacity: .4; transition: opacity .15s .3s; }}"


class Status:
    """`line` says how the task stands. The parts that are passed to `dims` fade while their result is out of date."""

    def __init__(self, task: Task, redraw: Callable[[], None]) -> None:
        self.task, self._redraw = task, redraw
        self.is_on_show = True
        """False where the page shows something else in the place of this task's result, such as a recorded run."""
        self._text = html_pane(align="center")
        self._cancel = button("Cancel", self._cancel_clicked, outlined=True)
        self._again = button("Run again", self.start, outlined=True)
        self.line = pn.Row(self._text, self._cancel, self._again, sizing_mode="stretch_width", visible=False)
        self._dimmed: list[pn.Column] = []
        self._starters: list[pmui.Button] = []

    def dims(self, *parts: Any, **layout: Any) -> pn.Column:
        self._dimmed.append(column(*parts, stylesheets=[_DIMMING], **layout))
        return self._dimmed[-1]

    def starter(self, label: str, *, outlined: bool = False, **layout: Any) -> pmui.Button:
        self._starters.append(button(label, self.start, outlined=outlined, **layout))
        return self._starters[-1]

    def start(self) -> None:
        self.task.start()
        self._redraw()

    def _cancel_clicked(self) -> None:
        self.task.cancel()
        self._redraw()

    def draw(self) -> None:
        task = self.task
        is_stale = self.is_on_show and task.is_stale and task.value is not None
        text = self._phase() + (self._caption() if self.is_on_show and not task.is_automatic else "")
        has_ended_short = task.phase in (Phase.STOPPED, Phase.FAILED) or (is_stale and not task.is_automatic)
        self._text.object = text
        self._cancel.visible = task.is_running
        self._again.visible = has_ended_short and not task.is_running and task.wanted is not None
        self.line.visible = bool(text)
        for each in self._dimmed:
            each.css_classes = [STALE] if is_stale else []
        for starter in self._starters:
            starter.disabled = not task.can_start

    def _phase(self) -> str:
        task = self.task
        if task.phase is Phase.FAILED:
            return cards.paragraph(in_the_pages_words(task.error), "error")
        if task.phase is Phase.STOPPED:
            is_kept = task.answer is not None and task.answer.call == task.call
            is_kept &= self.is_on_show or not self._dimmed
            return cards.paragraph("Cancelled." + " What was finished is shown." * is_kept, "warning")
        if not (task.is_running and task.is_slow) or task.call is None:
            return ""
        text = f"{task.activity}…"
        if task.place:
            text = f"{task.activity}: {task.fraction:.0%}, waiting at place {task.place} in the queue"
        elif task.seconds_left is not None:
            text = f"{task.activity}: {task.fraction:.0%}, about {_duration(task.seconds_left)} left"
        about = "" if task.is_automatic else f" ({task.call.caption})"
        return cards.progress_bar(task.fraction) + cards.paragraph(text + about, "muted")

    def _caption(self) -> str:
        for answer in self.task.shown():
            if OUT_OF_DATE in answer.mark:
                text = f"{answer.mark}: the controls have changed. This result is for {answer.call.caption}."
                return cards.paragraph(text, "warning")
            if answer.mark != UNFINISHED:
                return cards.paragraph(f"{answer.mark or 'Live'}: {answer.call.caption}.", "muted")
        return ""


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
