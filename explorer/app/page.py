"""What the pages have in common."""

from collections.abc import Sequence

import panel as pn

from explorer.app.link import Controls
from explorer.app.workspace import Workspace
from explorer.core.result import Result
from explorer.plots.dispatch import captioned
from explorer.plots.figure_files import Captioned


class Page(pn.viewable.Viewer):
    """Built when it is first opened. It draws only while it is on screen, and catches up on return."""

    title: str
    layout: pn.Column

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self._on_screen, self._outdated = False, True

    def __panel__(self) -> pn.Column:
        return self.layout

    def set_on_screen(self, on_screen: bool) -> None:
        self._on_screen = on_screen
        if self._outdated:
            self.refresh()

    def refresh(self, *_: object) -> None:
        self._outdated = not self._on_screen
        if self._on_screen:
            self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def controls(self) -> Controls:
        """What a link must hold, besides the sidebar, to restore this page."""
        return {}

    def code(self) -> list[str]:
        """Lines of Python that compute what is on screen."""
        raise NotImplementedError

    def figures(self) -> list[Captioned]:
        raise NotImplementedError


def figures_of(*results: Result | None) -> list[Captioned]:
    return [captioned(each) for each in results if each is not None]


class PageSwitch(pn.viewable.Viewer):
    """Shows one of some pages, and builds each when it is first asked for."""

    def __init__(self, workspace: Workspace, kinds: Sequence[type[Page]]) -> None:
        super().__init__()
        self.workspace, self.kinds = workspace, {each.title: each for each in kinds}
        self.pages: dict[str, Page] = {}
        self._content = pn.Column(sizing_mode="stretch_width")

    def __panel__(self) -> pn.Column:
        return self._content

    def open(self, title: str | None) -> None:
        """With None, no page is on screen."""
        if title is not None and title not in self.pages:
            self.pages[title] = self.kinds[title](self.workspace)
        for each, page in self.pages.items():
            page.set_on_screen(each == title)
        if title is not None and self._content.objects != [self.pages[title].layout]:
            self._content[:] = [self.pages[title].layout]
