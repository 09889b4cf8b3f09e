"""The Share menu: a link, the Python behind the page, the page as one file, and its figures."""

import json
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import holoviews as hv
import panel as pn
import panel_material_ui as pmui
from panel.custom import JSComponent

from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.script import script
from explorer.app.task import Task, in_one_step
from explorer.plots import cards, figure_files
from explorer.plots.report import Group, html_report

_LINK, _PYTHON, _HTML = "Copy a link", "Copy as Python", "Save the page as HTML"
_FIGURES = {"Save figures as SVG": "svg", "Save figures as PNG": "png"}


class Courier(JSComponent):
    """Hands text to the clipboard, and files to the browser's downloads."""

    _esm = figure_files.SCRIPT + Path(__file__).with_suffix(".js").read_text(encoding="utf-8")

    def send(self, **message: Any) -> None:
        self._send_msg(message)


class Share(pn.viewable.Viewer):
    def __init__(self, on_screen: Callable[[], Page], *, has_link: bool) -> None:
        super().__init__()
        self._on_screen = on_screen
        items = [{"label": each} for each in (*[_LINK] * has_link, _PYTHON, _HTML, *_FIGURES)]
        self.menu = pmui.MenuButton(label="Share", items=items, size="small", variant="outlined", align="center")
        self.menu.on_click(self._chosen)
        self.courier, self.task = Courier(width=0, height=0, margin=0), Task(Lane.LOADING, "Exporting")

    def __panel__(self) -> pn.Row:
        return pn.Row(self.menu, self.courier, align="center")

    def _chosen(self, clicked: Any) -> None:
        page, send = self._on_screen(), self.courier.send
        item, name = clicked["label"], page.title.lower()
        if item == _LINK:
            send(link=True)
        elif item == _PYTHON:
            send(text=script(page.code()))
        elif item == _HTML:
            content = Group([*contents(page.layout), f"<pre>{escape(script(page.code()))}</pre>"])
            writing = in_one_step(lambda: html_report(f"Robustness explorer: {page.title}", content))
            self.task.start(writing, lambda html: send(name=f"{name}.html", html=html))
        elif figures := page.figures():
            drawing, kind = in_one_step(lambda: json.dumps(figure_files.for_the_browser(figures))), _FIGURES[item]
            self.task.start(drawing, lambda items: send(name=f"{name}.{kind}", figures=items, format=kind))
        else:
            self.task.show_error("There is no figure yet.")


def contents(part: Any) -> Iterator[Any]:
    """What a part of a page shows, as the parts of a report. Of the controls, those with a label state their value."""
    if not part.visible:
        return
    if isinstance(part, pn.Row | pn.Column):
        if inner := [each for child in part for each in contents(child)]:
            yield Group(inner, isinstance(part, pn.Row), part.width)
    elif isinstance(part, pn.pane.HoloViews) and part.object is not None:
        yield part.object[()] if isinstance(part.object, hv.DynamicMap) else part.object
    elif markup := part.object if isinstance(part, pn.pane.HTML) else getattr(part, "markup", ""):
        yield Group([markup], width=part.width)
    elif isinstance(part, pmui.Select | pmui.IntSlider | pmui.FloatSlider):
        shown = dict(zip(part.values, part.labels, strict=True)) if isinstance(part, pmui.Select) else {}
        yield cards.paragraph(f"{part.label}: {shown.get(part.value, part.value)}", "muted")
