"""One browser page or notebook output: the sidebar, the tabs and the open section, drawn from a workspace."""

from collections.abc import Mapping
from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app import link
from explorer.app.attack_page import ATTACK
from explorer.app.causes.page import CAUSES
from explorer.app.certify.page import CERTIFY
from explorer.app.controls import Control, Controls, Menu
from explorer.app.defend.page import DEFEND
from explorer.app.failures_page import FAILURES
from explorer.app.page import Page, Section
from explorer.app.remedies import warnings
from explorer.app.reverse.page import REVERSE
from explorer.app.search.page import SEARCH
from explorer.app.share import Share
from explorer.app.sidebar import OTHER_MODEL, AttackControls, Sources
from explorer.app.state import one_of
from explorer.app.status import Status
from explorer.app.widgets import column, html_pane, muted, row
from explorer.app.workspace import Workspace
from explorer.plots import cards

PAGES = {each.title: each for each in (ATTACK, FAILURES, REVERSE, CAUSES, CERTIFY, SEARCH, DEFEND)}
_SET_BY_DRAWING = ("disabled", "label", "options", "end", "count", "value_label")


class _Tabs(Control):
    def _to_widget(self, value: str) -> int:
        return list(PAGES).index(value)

    def _from_widget(self, shown: Any) -> str | None:
        return dict(enumerate(PAGES)).get(shown)


class Screen:
    """It holds nothing that lasts: after a reload, a new one shows the same workspace."""

    section: Section

    def __init__(self, workspace: Workspace, query: Mapping[str, str], *, has_link: bool) -> None:
        self.workspace, controls = workspace, Controls(workspace.state, "", workspace.redraw)
        self.sources, self.attack = Sources(workspace, controls), AttackControls(workspace, controls)
        tabs = pmui.TabMenu(items=list(PAGES), active=0, width=84 * len(PAGES), sx={".MuiTab-root": {"minWidth": 80}})
        self.tabs = _Tabs(controls, "page", tabs, ATTACK.title, "active")
        self.address = link.Address(cookie=f"{link.RETURN_COOKIE}={workspace.visitor.token}", margin=0)
        self.share = Share(workspace, lambda: (self.section, self.body), has_link=has_link)
        self.loading, self.notice, self.body = Status(workspace.loading, workspace.redraw), html_pane(), column()
        self.sidebar = column(self.sources.layout, pmui.Divider(margin=(8, 10)), self.attack.layout, margin=(8, 0))
        top = row(tabs, pn.Spacer(sizing_mode="stretch_width"), self.share.layout)
        self.main = column(top, self.notice, self.share.status.line, self.loading.line, self.body, margin=(0, 6))
        self._page: Page | None = None
        self._sections: Menu | None = None
        self._ask_for(query)
        self._guard(self.sidebar)
        workspace.draw = self.draw
        workspace.redraw()

    def _guard(self, layout: pn.Column) -> None:
        """When two changes reach a widget in quick succession, the browser can send the first one back."""
        for widget in layout.select(pn.widgets.Widget):
            widget.param.watch(self.workspace.redraw, [each for each in _SET_BY_DRAWING if each in widget.param])

    def _ask_for(self, query: Mapping[str, str]) -> None:
        page, shelf = PAGES.get(query.get("page", ""), ATTACK), self.workspace.shelf
        section = next((each for each in page.sections if each.title == query.get("section")), page.sections[0])
        # Not the Hub's: a link from anywhere must not fetch a model from anywhere.
        model = query.get("model", "")
        if model.startswith(("timm/", "torchvision/")) and model not in shelf.library_models:
            shelf.library_models.append(model)
        if model == OTHER_MODEL:
            self.workspace.state.refused.append("the model that was open behind the form")
        link.read(self.workspace.state, query, page.title, section.title)

    def draw(self) -> None:
        """The only way from the state to the screen."""
        workspace = self.workspace
        with pn.io.hold():
            self.sources.draw()
            workspace.load()
            page = PAGES[self.tabs.settle(one_of(PAGES))]
            parts = self._open(page)
            self.attack.draw(self.section.sidebar)
            workspace.evaluating.drop_unless(workspace.evaluation())
            self.section.refresh()
            if parts:
                self.body[:] = parts
            workspace.tasks.drop_unfollowed()
            self.loading.draw()
            self.share.draw()
            self._draw_notice()
            shown = [self.section, *filter(None, [self.sources.form])]
            keys = [f"{page.title}.section"] * (self._sections is not None)
            keys += [key for each in shown for key in each.controls.keys]
            unlinkable = [name for each in shown for name in each.unlinkable()]
            query = link.write(workspace.state, page.title, self.section.title, keys, unlinkable)
            self.address.param.update(query=query, is_busy=workspace.tasks.are_running)

    def _open(self, page: Page) -> list[Any]:
        """The body's new parts, if it is to show another section."""
        workspace, kinds = self.workspace, {each.title: each for each in page.sections}
        head: list[Any] = self.body.objects[:-1]
        if page is not self._page:
            controls = Controls(workspace.state, f"{page.title}.", workspace.redraw)
            self._sections = controls.buttons("section", list(kinds), 150 * len(kinds)) if len(kinds) > 1 else None
            head = [muted(page.introduction, margin=(6, 10)), *([row(self._sections)] if self._sections else [])]
        kind = page.sections[0] if self._sections is None else kinds[self._sections.read()]
        if self._page is not None:
            if type(self.section) is kind:
                return []
            workspace.state.refused.clear()
            self.share.status.task.offer(None)
        self._page, self.section = page, kind(workspace)
        self._guard(self.section.layout)
        return [*head, self.section.layout]

    def _draw_notice(self) -> None:
        refused, subject = self.workspace.state.refused, self.workspace.subject
        lost = [f"A link cannot bring back these, so choose them again: {'; '.join(refused)}."] if refused else []
        mapping = [] if subject is None else subject.images.describe_mapping()
        self.notice.object = warnings(lost) + "".join(map(cards.paragraph, mapping))
