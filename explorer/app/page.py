"""What the pages have in common."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import panel as pn

from explorer.app.call import Answer
from explorer.app.controls import Controls
from explorer.app.scheduler import Lane
from explorer.app.status import Status
from explorer.app.task import Task
from explorer.app.workspace import Workspace
from explorer.core.result import Result
from explorer.plots.dispatch import captioned
from explorer.plots.figure_files import Captioned


class Section:
    """What is on screen below the tabs. It is built afresh each time, so all that lasts is in the workspace."""

    title: ClassVar[str]
    sidebar: ClassVar[Sequence[str]] = ()
    """The attack's controls that it heeds. The others are hidden."""
    layout: pn.Column

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.controls = Controls(workspace.state, f"{self.title}.", workspace.redraw)
        self.statuses: list[Status] = []
        self.answers: list[Answer] = []
        """What the last drawing showed."""

    def status(self, task: Task) -> Status:
        self.statuses.append(Status(task, self.workspace.redraw))
        return self.statuses[-1]

    def work(self, lane: Lane, activity: str) -> Status:
        """The status of a task that is this section's own."""
        return self.status(self.workspace.tasks.get(f"{self.title}: {activity}", lane, activity))

    def refresh(self) -> None:
        self.answers = self.draw()
        for each in self.statuses:
            each.draw()

    def draw(self) -> list[Answer]:
        """Map the state to calls, draw what answers them, and return those answers. It runs after every change."""
        raise NotImplementedError

    def unlinkable(self) -> list[str]:
        """What is on screen that only this visitor has, and that no control names."""
        return []

    def figures(self) -> list[Captioned]:
        return [figure_of(each) for each in self.answers if isinstance(each.value, Result)]


class Page(NamedTuple):
    title: str
    introduction: str
    sections: Sequence[type[Section]]


def figure_of(answer: Answer, title: str = "", figure: Any = None) -> Captioned:
    """Under a caption that says what it answers, and whether it is to be trusted."""
    title, figure = captioned(answer.value) if figure is None else (title, figure)
    return Captioned("\n".join([f"{answer.mark}: {title}" if answer.mark else title, answer.call.caption]), figure)
