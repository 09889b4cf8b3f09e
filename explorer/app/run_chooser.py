"""The menu that chooses between recorded runs and the visitor's live one."""

from collections.abc import Callable
from functools import partial

import panel as pn

from explorer.app import catalog
from explorer.app.link import Controls, values_of
from explorer.app.page import Page, figures_of
from explorer.app.widgets import menu
from explorer.core.result import Result
from explorer.plots.figure_files import Captioned

_LIVE = "Live"


class RunChooser(pn.viewable.Viewer):
    """`recorded` gives each recorded run's file by its title. It opens on `first`, if that is one of them."""

    def __init__(self, recorded: dict[str, str], on_change: Callable[[], None], first: str = "") -> None:
        super().__init__()
        self._files = {f"Recorded: {title}": name for title, name in recorded.items()}
        self._live: Result | None = None
        self._live_code: list[str] = []
        self._on_change = on_change
        self.menu = menu("Show", list(self._files), width=250, sizing_mode=None)
        if first in recorded:
            self.menu.value = f"Recorded: {first}"
        self.menu.param.watch(lambda _: on_change(), "value")

    def __panel__(self) -> pn.viewable.Viewable:
        return self.menu

    @property
    def is_live(self) -> bool:
        return self.menu.value == _LIVE

    @property
    def result(self) -> Result:
        return self._live if self.is_live and self._live is not None else catalog.recorded(self._files[self.menu.value])

    def code(self) -> list[str]:
        """Lines that leave the run in `result`."""
        return (
            self._live_code if self.is_live else [f"result = {catalog.recorded_source(self._files[self.menu.value])}"]
        )

    def shower(self, code: list[str]) -> Callable[[Result], None]:
        """The callback for a live run that `code` would repeat."""
        return partial(self.show_live, code=code)

    def show_live(self, result: Result, code: list[str]) -> None:
        self._live, self._live_code, was_live = result, code, self.is_live
        self.menu.param.update(options=[*self._files, _LIVE], value=_LIVE)
        if was_live:
            self._on_change()


class RunSection(Page):
    """A section that shows whichever run its chooser holds."""

    runs: RunChooser

    def controls(self) -> Controls:
        return values_of(run=self.runs.menu)

    def code(self) -> list[str]:
        return [*self.runs.code(), "result"]

    def figures(self) -> list[Captioned]:
        return figures_of(self.runs.result)
