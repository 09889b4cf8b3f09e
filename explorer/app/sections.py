"""A page that is divided into sections, of which one is on screen."""

from typing import Any, ClassVar

import panel as pn
import panel_material_ui as pmui

from explorer.app.link import Controls, values_of
from explorer.app.page import Page, PageSwitch
from explorer.app.widgets import introduction
from explorer.app.workspace import Workspace
from explorer.plots.figure_files import Captioned


class SectionedPage(Page):
    introduction: ClassVar[str]
    sections: ClassVar[list[type[Page]]]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        titles = [each.title for each in self.sections]
        self.chooser = pmui.RadioButtonGroup(
            options=titles, value=titles[0], size="small", width=150 * len(titles), margin=(2, 10, 6, 10)
        )
        self.switch = PageSwitch(workspace, self.sections)
        self.chooser.param.watch(self.refresh, "value")
        self.layout = pn.Column(introduction(self.introduction), self.chooser, self.switch, sizing_mode="stretch_width")

    def set_on_screen(self, on_screen: bool) -> None:
        self.switch.open(self.chooser.value if on_screen else None)

    @property
    def section(self) -> Page:
        return self.switch.pages[self.chooser.value]

    def controls(self) -> Controls:
        return values_of(section=self.chooser) | self.section.controls()

    def code(self) -> list[str]:
        return self.section.code()

    def figures(self) -> list[Captioned]:
        return self.section.figures()

    def refresh(self, *_: Any) -> None:
        self.switch.open(self.chooser.value)
