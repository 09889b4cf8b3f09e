"""`Dashboard`: the whole app, for a server or a notebook."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

import panel as pn
import panel_material_ui as pmui
import param
from panel.util import edit_readonly

from explorer.app.access import refusal
from explorer.app.link import RETURN_COOKIE
from explorer.app.screen import Screen
from explorer.app.shelf import Own
from explorer.app.visitor import in_session
from explorer.app.widgets import choices
from explorer.app.workspace import NONE, Workspace
from explorer.attacks.provenance import was_made_with
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings
from explorer.core.errors import InputError
from explorer.data.load import is_in_memory, load_images
from explorer.models.load import ModelSource, load_model
from explorer.plots.dispatch import load_plotting
from explorer.run.finish import finish

Functions = Mapping[str, Callable[..., Any]]

_SIDEBAR_WIDTH = 270
_THEME = {
    mode: {"palette": {"primary": {"main": colour}}, "typography": {"button": {"textTransform": "none"}}}
    for mode, colour in {"light": "#1f5f99", "dark": "#3f8fd2"}.items()
}


class Dashboard(pn.viewable.Viewer):
    """Attack, reverse, explain, certify, search and defend. As a cell's last line, it appears in the notebook.

    Args:
        model: As for `load_model`. It joins the bundled ones in the menu.
        images: As for `load_images`. The result of an attack or an evaluation opens with its clean and its
            adversarial images.
        attacks: Your own, by name, for the Attack menu. Each is `fn(model, x, y, eps)`, as for `attack`.
        defences: Purifiers by name, for the Defence menu. The chosen one is put before the model by `bpda`.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        images: Any = None,
        *,
        attacks: Functions | None = None,
        defences: Functions | None = None,
    ) -> None:
        super().__init__()
        load_plotting()
        self._built_in_session = in_session()
        methods = choices(AttackSettings, "method")
        own = Own(attacks=_checked("attacks", attacks, [*methods, *methods.values()]))
        own = replace(own, defences=_checked("defences", defences, [NONE]))
        self.workspace = Workspace(_with_inputs(own, model, images))
        self.screen = Screen(self.workspace, {}, has_link=self._built_in_session)

    def __panel__(self) -> pn.viewable.Viewable:
        # Users serve dashboards from scripts of their own, too.
        if (refused := refusal()) is not None:
            return refused
        if not self._built_in_session:
            # A notebook drops updates that are sent before the output is on screen.
            self.workspace.tasks.wait()
        sidebar = pn.Column(self.screen.sidebar, width=_SIDEBAR_WIDTH)
        return pmui.Row(sidebar, self.screen.main, theme_config=_THEME, sizing_mode="stretch_width")

    def show(self, *, address: str = "localhost", **options: Any) -> Any:  # type: ignore[override]
        """Open it in a browser tab, with no need for a network. Only this machine can connect."""
        return pn.serve(lambda: page_for_visitor(self.workspace.shelf.own), address=address, **options)


def _checked(kind: str, functions: Functions | None, taken: list[str]) -> Functions:
    functions = {} if functions is None else functions
    if not isinstance(functions, Mapping) or not all(isinstance(n, str) and callable(f) for n, f in functions.items()):
        raise InputError(f'{kind} must be a dictionary of functions by name, such as {{"mine": fn}}.')
    if clashes := functions.keys() & {"", *taken}:
        raise InputError(f"The name {min(clashes)!r} is in the menu already. Give yours another in {kind}.")
    return dict(functions)


def _with_inputs(own: Own, model: ModelSource | None, images: Any) -> Own:
    own = replace(own, model=None if model is None else load_model(model))
    if isinstance(images, AttackResult):
        if own.model is None or not was_made_with(images, own.model):
            raise InputError(f"This result was made with {images.model_name}. Pass that model, or result.images.")
        clean, source = load_images(images.before_attack()), "ex.load_images(your_result.before_attack())"
        return replace(own, images=clean, result=replace(images, indices=None), images_source=source)
    if images is None:
        return own
    fitted_to = None if is_in_memory(images) else own.model
    if fitted_to is not None:
        own = replace(own, images_source=f"ex.load_images(your_images, model={own.model_source})")
    # An image has one number on every page, so a large set's damaged files must be known from the start.
    return replace(own, images=finish(load_images(images, model=fitted_to).check_files(), "Checking the files"))


_OPEN: dict[str, tuple[Screen, pmui.Page]] = {}
"""By their visitors' tokens."""


def page_for_visitor(own: Own) -> pmui.Page:
    """After a reload, the tab's own workspace with its running jobs; otherwise a new one, at the link's view."""
    query = {name: values[-1].decode(errors="replace") for name, values in pn.state.session_args.items()}
    before, page_before = _OPEN.get(pn.state.cookies.get(RETURN_COOKIE, ""), (None, None))
    if before and page_before and query == dict(parse_qsl(before.address.query, keep_blank_values=True)):
        workspace, query, theme = before.workspace, {}, {"dark_theme": page_before.dark_theme}
        workspace.visitor.move_to_this_session()
    else:
        workspace, theme = Workspace(own), {}
        workspace.visitor.on_leaving.append(lambda: _OPEN.pop(workspace.visitor.token, None))
    screen = Screen(workspace, query, has_link=True)
    page = pmui.Page(
        title="Robustness explorer",
        # With no link behind the title, a stray click cannot leave the uploads behind.
        site_url="",
        sidebar=[screen.sidebar, screen.address],
        main=[screen.main],
        sidebar_width=_SIDEBAR_WIDTH,
        theme_config=_THEME,
        busy_indicator=None,
        **theme,
    )
    # A page follows the server's one busy flag, so each visitor's click would update every other's page.
    with edit_readonly(page):
        page.busy = param.rx(False)
    _OPEN[workspace.visitor.token] = screen, page
    return page
