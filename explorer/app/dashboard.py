"""`Dashboard`: the whole app, for a server or a notebook."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl

import panel as pn
import panel_material_ui as pmui
import param
from panel.util import edit_readonly

from explorer.app.access import refusal
from explorer.app.attack_page import AttackPage
from explorer.app.causes.page import CausesPage
from explorer.app.certify.page import CertifyPage
from explorer.app.defend.page import DefendPage
from explorer.app.failures_page import FailuresPage
from explorer.app.link import RETURN_COOKIE, Controls, Link
from explorer.app.page import Page, PageSwitch
from explorer.app.reverse.page import ReversePage
from explorer.app.search.page import SearchPage
from explorer.app.share import Share
from explorer.app.sidebar import AttackControls, Sources
from explorer.app.visitor import in_session
from explorer.app.widgets import html_pane
from explorer.app.workspace import Workspace
from explorer.attacks.provenance import was_made_with
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackFunction
from explorer.core.errors import InputError
from explorer.data.load import is_in_memory, load_images
from explorer.models.load import ModelSource, load_model
from explorer.plots import cards
from explorer.plots.dispatch import load_plotting

_PAGES: list[type[Page]] = [AttackPage, FailuresPage, ReversePage, CausesPage, CertifyPage, SearchPage, DefendPage]
_SIDEBAR_WIDTH = 270
_THEME = {
    mode: {"palette": {"primary": {"main": colour}}, "typography": {"button": {"textTransform": "none"}}}
    for mode, colour in {"light": "#1f5f99", "dark": "#3f8fd2"}.items()
}


class _PageChoice(param.Parameterized):
    """The open page by its title, as a link names it."""

    options = tuple(each.title for each in _PAGES)
    value = param.String(_PAGES[0].title)


class Dashboard(pn.viewable.Viewer):
    """Attack, reverse, explain, certify, search and defend. As a cell's last line, it appears in the notebook.

    Args:
        model: As for `load_model`. It joins the bundled ones in the menu.
        images: As for `load_images`, likewise. An attack's result opens with its clean and its adversarial images.
        attacks: Your own, by the names to show. Each is `fn(model, x, y, eps)`, and returns adversarial images.
        defences: Purifiers, by the names to show. The chosen one stands in front of the model, as with `bpda`.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        images: Any = None,
        *,
        attacks: Mapping[str, AttackFunction] | None = None,
        defences: Mapping[str, Callable[[Any], Any]] | None = None,
    ) -> None:
        super().__init__()
        load_plotting()
        self._built_in_session = in_session()
        own_model = None if model is None else load_model(model)
        self._again = partial(Dashboard, own_model, images, attacks=attacks, defences=defences)
        own_attack = images if isinstance(images, AttackResult) else None
        if own_attack is not None:
            images = own_attack.before_attack()
            own_attack = replace(own_attack, indices=None)
        own_images = None if images is None else load_images(images, model=None if is_in_memory(images) else own_model)
        if own_attack is not None and (own_model is None or not was_made_with(own_attack, own_model)):
            raise InputError(f"This result was made with {own_attack.model_name}. Pass that model, or result.images.")
        self.workspace = Workspace(own_model, own_images, own_attack)
        with param.discard_events(self.workspace.view):
            self.workspace.view.param.update(own_attacks=dict(attacks or {}), own_defences=dict(defences or {}))
        self.sources, self.controls = Sources(self.workspace), AttackControls(self.workspace)
        self.switch = PageSwitch(self.workspace, _PAGES)
        self.pages = self.switch.pages
        self.tabs = pmui.TabMenu(
            items=[each.title for each in _PAGES], active=0, width=92 * len(_PAGES), margin=(0, 10)
        )
        self.choice = _PageChoice()
        self.tabs.param.watch(lambda event: self.choice.param.update(value=_PAGES[event.new or 0].title), "active")
        self.choice.param.watch(self._open_page, "value")
        self.notice = html_pane()
        self._open_page()
        self.link = Link(self._controls, self.workspace.visitor.token)
        self.share = Share(self.on_screen, has_link=self._built_in_session)
        self._page: pmui.Page | None = None
        self.workspace.load()

    def _open_page(self, *_: Any) -> None:
        self.switch.open(self.choice.value)
        self.tabs.active, self.notice.object = self.choice.options.index(self.choice.value), ""

    def on_screen(self) -> Page:
        return self.pages[self.choice.value]

    def _controls(self) -> Controls:
        shared = self.sources.controls() | {"image": self.workspace.view.param["index"]} | self.controls.controls()
        return shared | {"page": self.choice.param.value} | self.on_screen().controls()

    def follow(self, query: Mapping[str, str]) -> None:
        """Restore the view that a link describes."""
        # Not the Hub's: a link from anywhere must not fetch a model from anywhere.
        if (model := query.get("model", "")).startswith(("timm/", "torchvision/")):
            self.sources.offer(model)
        if re.fullmatch(r"[0-9]{1,6}", target := query.get("target", "")):
            self.controls.offer_target(int(target))
        if refused := self.link.restore(query):
            self.notice.object = cards.warnings(
                [f"A link cannot bring back these, so choose them again: {'; '.join(refused)}."]
            )

    def _parts(self) -> tuple[pn.Column, pn.Column]:
        workspace = self.workspace
        sidebar = pn.Column(
            self.sources,
            pmui.Divider(margin=(8, 10)),
            self.controls,
            sizing_mode="stretch_width",
            margin=(8, 0),
        )
        # Beside the tabs, progress is always in view and does not push the page about.
        statuses = pn.Column(workspace.attacking, workspace.reversing, sizing_mode="stretch_width", align="center")
        top = pn.Row(self.tabs, statuses, self.share, sizing_mode="stretch_width")
        notes = self.notice, self.share.task, workspace.loading
        return sidebar, pn.Column(top, *notes, self.switch, sizing_mode="stretch_width", margin=(0, 6))

    def __panel__(self) -> pn.viewable.Viewable:
        # Users serve dashboards from scripts of their own, too.
        if (refused := refusal()) is not None:
            return refused
        if not self._built_in_session:
            # A notebook drops updates that are sent before the output is on screen.
            self.workspace.wait()
        sidebar, main = self._parts()
        sidebar.param.update(sizing_mode=None, width=_SIDEBAR_WIDTH)
        return pmui.Row(sidebar, main, theme_config=_THEME, sizing_mode="stretch_width")

    def show(self, *, address: str = "localhost", **options: Any) -> Any:  # type: ignore[override]
        """Open it in a browser tab, with no need for a network. Only this machine can connect."""
        return pn.serve(lambda: page_for_visitor(self._again), address=address, **options)

    def as_page(self) -> pmui.Page:
        """The dashboard as a whole browser page."""
        kept = {} if self._page is None else {"dark_theme": self._page.dark_theme}
        if self._page is not None:
            # When the session before a reload ends, Panel strips the watchers from all that its page still holds.
            self._page.param.update(sidebar=[], main=[])
        sidebar, main = self._parts()
        self._page = pmui.Page(
            title="Robustness explorer",
            sidebar=[sidebar, self.link.address],
            main=[main],
            sidebar_width=_SIDEBAR_WIDTH,
            theme_config=_THEME,
            busy_indicator=None,
            **kept,
        )
        # A page follows the server's one busy flag, so each visitor's click would update every other's page.
        with edit_readonly(self._page):
            self._page.busy = param.rx(False)
        return self._page


_OPEN: dict[str, Dashboard] = {}
"""By their visitors' tokens."""


def page_for_visitor(make: Callable[[], Dashboard]) -> pmui.Page:
    """After a reload, the tab's own dashboard with its running jobs; otherwise a new one, at the link's view."""
    query = {name: values[-1].decode(errors="replace") for name, values in pn.state.session_args.items()}
    dashboard = _OPEN.get(pn.state.cookies.get(RETURN_COOKIE, ""))
    if dashboard is not None and query == dict(parse_qsl(dashboard.link.address.query, keep_blank_values=True)):
        dashboard.workspace.visitor.move_to_this_session()
    else:
        dashboard = make()
        dashboard.follow(query)
        visitor = dashboard.workspace.visitor
        _OPEN[visitor.token] = dashboard
        visitor.on_leaving.append(lambda: _OPEN.pop(visitor.token))
    page: Any = dashboard.as_page()
    # Plots made under the other theme would put theirs on the document, which the page then takes for the user's own.
    cast(Any, pn.state.curdoc).theme = page._design.theme.bokeh_theme
    return page
