"""Small building blocks of the pages."""

from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app.uploads import UPLOAD_BYTES
from explorer.attacks.methods import METHODS
from explorer.causal.attributions import METHOD_NAMES
from explorer.core.options import Settings
from explorer.plots import cards
from explorer.threats.norms import NORMS

_LABELS = {
    **{name: each.label for name, each in NORMS.items()},
    **{name: each.label for name, each in METHODS.items()},
    **METHOD_NAMES,
}


def html_pane(content: str = "", **options: Any) -> pn.pane.HTML:
    """For HTML from `plots.cards`, which escapes its text."""
    options = {"sizing_mode": "stretch_width", "margin": (0, 10), **options}
    return pn.pane.HTML(content, stylesheets=[cards.STYLESHEET], disable_math=True, **options)


def introduction(text: str) -> pn.pane.HTML:
    return html_pane(cards.paragraph(text, "muted"), margin=(6, 10))


def option_slider(settings: type[Settings], name: str, label: str, **overrides: Any) -> Any:
    """A slider with the option's default, bounds and help. An option with no upper bound needs `end`."""
    option = settings.options()[name]
    slider = pmui.IntSlider if option.kind is int else pmui.FloatSlider
    declared = {"value": option.default, "start": option.low, "end": option.high, "description": option.help}
    layout = {"size": "small", "tooltips": False, "sizing_mode": "stretch_width", "margin": (2, 14)}
    return slider(label=label, **declared | layout | overrides)


def show_value(slider: Any, text: str) -> None:
    """The browser redraws a slider's label only when its value or format changes, so the format changes too."""
    slider.param.update(value_label=text, format=text)


def _choices(settings: type[Settings], name: str) -> dict[str, Any]:
    option = settings.options()[name]
    # A menu cannot hold None, so the empty text stands for it.
    unset = {"default": ""} if option.default is None else {}
    return {
        "options": unset | {_LABELS.get(each, each): each for each in option.choices},
        "value": option.default or "",
    }


def option_buttons(settings: type[Settings], name: str) -> pmui.RadioButtonGroup:
    return pmui.RadioButtonGroup(**_choices(settings, name), size="small", sizing_mode="stretch_width", align="center")


def option_menu(settings: type[Settings], name: str, label: str) -> pmui.Select:
    return menu(label, **_choices(settings, name))


def number_field(settings: type[Settings], name: str, label: str, width: int | None = None) -> pmui.TextInput:
    """Text, so that it takes 8/255. Left empty, it stands for the default."""
    default = settings.options()[name].default
    layout = {"size": "small", "margin": (7, 10), "width": width, "sizing_mode": None if width else "stretch_width"}
    return pmui.TextInput(label=label, value="" if default is None else f"{default:g}", **layout)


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


def upload_button(label: str, **options: Any) -> pmui.FileInput:
    look = {"variant": "outlined", "size": "small", "align": "center"}
    return LimitedFileInput(label=label, uploaded_label=label, max_total_file_size=UPLOAD_BYTES, **look | options)


def row(*parts: Any) -> pn.Row:
    return pn.Row(*parts, sizing_mode="stretch_width")


def menu(label: str, options: Any, **overrides: Any) -> pmui.Select:
    layout = {"size": "small", "sizing_mode": "stretch_width", "margin": (7, 10)}
    return pmui.Select(label=label, options=options, **layout | overrides)
