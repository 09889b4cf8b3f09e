"""The Share menu: a link, the Python behind the page, the page as one file, and its figures."""

import base64
import json
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import panel as pn
import panel_material_ui as pmui
from panel.custom import JSComponent

from explorer.app.call import Call
from explorer.app.page import Section
from explorer.app.places import figure_in
from explorer.app.scheduler import Lane
from explorer.app.script import script
from explorer.app.status import STALE, Status
from explorer.app.workspace import Workspace
from explorer.plots import cards, figure_files
from explorer.plots.report import Group, html_report

_LINK, _PYTHON, _HTML = "Copy a link", "Copy as Python", "Save the page as HTML"
_FIGURES = {"Save figures as SVG": "svg", "Save figures as PNG": "png"}


class Courier(JSComponent):
    """Hands text to the clipboard, and files to the browser's downloads."""

    _esm = figure_files.SCRIPT + Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def as_download(name: str, content: bytes) -> dict[str, str]:
    """For the outbox."""
    return {"name": name, "base64": base64.b64encode(content).decode()}


def send_when_made(workspace: Workspace, title: str, make: Callable[[], dict[str, str]]) -> None:
    """Make a message for the outbox off the page's thread."""
    task = workspace.tasks.get("exporting", Lane.LOADING, "Exporting")
    task.offer(Call(lambda: make()).called(title=title))
    task.on_answer = lambda answer: workspace.outbox.append(answer.value)
    task.start()
    workspace.redraw()


class Share:
    def __init__(self, workspace: Workspace, on_screen: Callable[[], tuple[Section, Any]], *, has_link: bool) -> None:
        self.workspace, self._on_screen = workspace, on_screen
        items = [{"label": each} for each in (*[_LINK] * has_link, _PYTHON, _HTML, *_FIGURES)]
        menu: Any = pmui.MenuButton(label="Share", items=items, size="small", variant="outlined", align="center")
        menu.on_click(lambda clicked: self.send(clicked["label"]))
        self._courier = Courier(width=0, height=0, margin=0)
        self.status = Status(workspace.tasks.get("exporting", Lane.LOADING, "Exporting"), workspace.redraw)
        self.status.is_on_show = False
        self.layout = pn.Row(menu, self._courier, align="center")

    def draw(self) -> None:
        self.status.draw()
        while self.workspace.outbox:
            self._courier._send_msg(self.workspace.outbox.pop(0))

    def send(self, item: str) -> None:
        workspace, (section, body) = self.workspace, self._on_screen()
        page, code = workspace.state["page"], script(section.answers)
        self.status.task.offer(None)
        if item in (_LINK, _PYTHON):
            workspace.outbox.append({"link": True} if item == _LINK else {"text": code})
        elif item == _HTML:
            content, name = Group([*contents(body), f"<pre>{escape(code)}</pre>"]), f"{page.lower()}.html"
            title = f"Robustness explorer: {page}"
            send_when_made(workspace, name, lambda: as_download(name, html_report(title, content).encode()))
        elif figures := section.figures():
            file = {"name": f"{page.lower()}.{_FIGURES[item]}", "format": _FIGURES[item]}
            drawn = lambda: file | {"figures": json.dumps(figure_files.for_the_browser(figures))}  # noqa: E731
            send_when_made(workspace, file["name"], drawn)
        else:
            self.status.task.offer(None, "There is no figure for these settings yet.")
            self.status.task.start()
        workspace.redraw()


def contents(part: Any) -> Iterator[Any]:
    """What a part of a page shows, as the parts of a report. Of the controls, those with a label state their value."""
    if not part.visible:
        return
    if STALE in part.css_classes:
        yield cards.paragraph("A result is left out here, as it was out of date when the page was saved.", "warning")
    elif isinstance(part, pn.Row | pn.Column):
        if inner := [each for child in part for each in contents(child)]:
            yield Group(inner, isinstance(part, pn.Row), part.width)
    elif isinstance(part, pn.pane.HoloViews) and part.object is not None:
        yield figure_in(part)
    elif markup := part.object if isinstance(part, pn.pane.HTML) else getattr(part, "markup", ""):
        yield Group([markup], width=part.width)
    elif isinstance(part, pmui.Select | pmui.IntSlider | pmui.FloatSlider):
        yield cards.paragraph(f"{part.label}: {part.value}", "muted")
