"""Small building blocks of the pages."""

from collections.abc import Callable, Collection
from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app.call import Upload
from explorer.app.uploads import UPLOAD_BYTES
from explorer.attacks.methods import METHODS
from explorer.causal.attributions import METHOD_NAMES
from explorer.core.options import Settings
from explorer.plots import cards

_LABELS = {name: each.label for name, each in METHODS.items()} | METHOD_NAMES


def choices(settings: type[Settings], name: str) -> dict[str, str]:
    """An option's choices by their labels, the default first if it is None. The empty text stands for that."""
    option = settings.options()[name]
    unset = {"default": ""} if option.default is None else {}
    return unset | {_LABELS.get(each, each): each for each in option.choices}


def by_name(classes: list[str], beside: Collection[str]) -> dict[str, int]:
    """For a menu, whose entries must differ from each other and from those `beside` them. ImageNet has two cranes."""
    repeats = len({*classes, *beside}) < len(classes) + len(beside)
    return {f"{name} ({index})" if repeats else name: index for index, name in enumerate(classes)}


def html_pane(content: str = "", **options: Any) -> pn.pane.HTML:
    """For HTML from `plots.cards`, which escapes its text."""
    options = {"sizing_mode": None if options.get("width") else "stretch_width", "margin": (0, 10), **options}
    return pn.pane.HTML(content, stylesheets=[cards.STYLESHEET], disable_math=True, **options)


def muted(text: str, **options: Any) -> pn.pane.HTML:
    return html_pane(cards.paragraph(text, "muted"), **options)


def row(*parts: Any, min_width: int = 0) -> pn.Row:
    """In a narrow window, it wraps. A part may be a control or a place, for the widget that it holds."""
    # As a style, since Panel would raise its own min_width to that of all the parts in one line.
    styles = {"flex-wrap": "wrap", "min-width": f"{min_width}px"}
    return pn.Row(*map(_widget, parts), sizing_mode="stretch_width", styles=styles)


def column(*parts: Any, min_width: int = 0, **layout: Any) -> pn.Column:
    sizing = {} if "width" in layout else {"sizing_mode": "stretch_width", "styles": {"min-width": f"{min_width}px"}}
    return pn.Column(*map(_widget, parts), **sizing, **layout)


def _widget(part: Any) -> Any:
    return getattr(part, "widget", part)


def button(label: str, on_click: Callable[[], object], *, outlined: bool = False, **layout: Any) -> pmui.Button:
    look = {"variant": "outlined", "size": "small"} if outlined else {}
    return pmui.Button(label=label, on_click=lambda _: on_click(), align="center", **look, **layout)


class LimitedFileInput(pmui.FileInput):
    """The library enforces its size limit in the browser alone."""

    _received = 0

    def _handle_msg(self, msg: Any) -> None:
        self._received += len(msg.get("data", b""))
        is_too_large = self._received > UPLOAD_BYTES
        if is_too_large or msg["status"] == "initializing":
            self._file_buffer.clear()
            self._buffer.clear()
        if msg["status"] != "upload_event":
            self._received = 0
        if not is_too_large:
            super()._handle_msg(msg)
        elif msg["status"] == "finished":
            self._send_msg({"status": "error", "error": f"An upload can be at most {UPLOAD_BYTES // 10**6} MB."})


def upload_button(label: str, on_upload: Callable[[list[Upload]], None], **options: Any) -> pmui.FileInput:
    look = {"variant": "outlined", "size": "small", "align": "center"}
    widget = LimitedFileInput(label=label, uploaded_label=label, max_total_file_size=UPLOAD_BYTES, **look | options)

    def received(_: Any) -> None:
        if widget.value is not None:
            names, contents = (each if widget.multiple else [each] for each in (widget.filename, widget.value))
            # Or the same files, sent again, would be no change.
            widget.clear()
            on_upload(list(map(Upload, names, contents)))

    widget.param.watch(received, "value")
    return widget
