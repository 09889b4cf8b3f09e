"""The menu that chooses between recorded runs and the visitor's live one."""

from collections.abc import Mapping
from typing import ClassVar

from explorer.app import catalog
from explorer.app.call import Answer, Expression
from explorer.app.controls import Controls
from explorer.app.page import Section
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.workspace import Workspace

LIVE = "Live"


class Runs:
    """`recorded` gives each recorded run's file by its title."""

    def __init__(
        self, controls: Controls, task: Task, recorded: Mapping[str, str], name: str = "run", label: str = "Show"
    ) -> None:
        self._task, self._files = task, {f"Recorded: {title}": file for title, file in recorded.items()}
        self.menu = controls.menu(name, label, list(self._files), width=255)
        self.widget = self.menu.widget

    @property
    def is_live(self) -> bool:
        return bool(self.menu.value == LIVE)

    @property
    def is_awaited(self) -> bool:
        """Whether the run to show is still going on. A new one is, before it has anything to show."""
        answer = self._task.answer
        return self._task.is_running and (self.is_live or answer is None or answer.call != self._task.call)

    def read(self, first: str = "") -> Answer:
        """It opens on the recorded run `first`, if there is one, and turns to each new live run."""
        live = self._task.shown()
        default = LIVE if live else f"Recorded: {first}" if f"Recorded: {first}" in self._files else None
        chosen = self.menu.read([*self._files, *[LIVE] * len(live)], default, basis=self._task.answer_count)
        return live[0] if chosen == LIVE else catalog.recorded(self._files[chosen])


class RunSection(Section):
    """A section that opens on a recorded run, and offers a live one."""

    activity: ClassVar[str]
    recorded: ClassVar[Mapping[str, str]]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.running = self.work(Lane.LONG, self.activity)
        self.runs = Runs(self.controls, self.running.task, self.recorded)

    def offer(self, call: Expression | None, obstacle: str = "", first: str = "") -> Answer:
        """Returns the run to show."""
        self.running.task.offer(call and call.called("result"), obstacle)
        answer = self.runs.read(first)
        self.running.is_on_show = self.runs.is_live
        return answer
