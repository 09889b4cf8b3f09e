"""Figures as SVG and PNG. Only a browser can draw Bokeh's: the visitor's, or a headless one."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

import holoviews as hv
from bokeh.embed import json_item
from bokeh.models import GridPlot, Plot

from explorer.core.errors import InputError
from explorer.plots.report import as_bokeh, bokeh_scripts

SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


class Captioned(NamedTuple):
    caption: str
    figure: Any


def for_the_browser(figures: Sequence[Captioned]) -> list[dict[str, Any]]:
    """What the script's `figureFile` takes."""
    items = []
    for caption, figure in figures:
        # A layout's title is HTML, which no picture can hold; the caption takes its place.
        untitled = figure.opts(title="", backend="bokeh", clone=True) if isinstance(figure, hv.Layout) else figure
        model = as_bokeh(untitled)
        for plot in model.select({"type": Plot}):
            plot.update(output_backend="svg", toolbar_location=None)
        for grid in model.select({"type": GridPlot}):
            grid.toolbar_location = None
        items.append({"caption": caption, "item": json_item(model)})
    return items


def figure_file(figure: Captioned, file_format: str) -> bytes:
    figures = for_the_browser([figure])

    def draw(page: Any) -> str:
        page.set_content(f"<!doctype html>{bokeh_scripts()}<script>{SCRIPT}</script><body>")
        return page.evaluate("([figures, format]) => figureFile(figures, format)", [figures, file_format])

    with urlopen(_in_browser(draw)) as file:
        return file.read()


def check_browser() -> None:
    """Refuse now what `figure_file` would refuse after the work. Only starting a browser shows that it can start."""
    _in_browser(lambda page: "")


def _in_browser(use: Callable[[Any], str]) -> str:
    # Playwright refuses to run in a thread that has an event loop, as a notebook's does.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_with_page, use).result()


def _with_page(use: Callable[[Any], str]) -> str:
    advice = "Figures are drawn by a browser: pip install playwright && playwright install chromium"
    try:
        from playwright.sync_api import Error, sync_playwright
    except ImportError as error:
        raise InputError(advice) from error
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=next(filter(None, map(shutil.which, BROWSERS)), None))
        except Error as error:
            raise InputError(f"{advice} ({error.message.splitlines()[0]})") from error
        return use(browser.new_page())
