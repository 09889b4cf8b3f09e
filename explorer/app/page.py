"""What the pages have in common."""

import panel as pn

from explorer.app.workspace import Workspace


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
