"""One HTML file that opens without a network: text from `cards`, and figures that can still be zoomed."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import holoviews as hv
from bokeh.document import Document
from bokeh.embed import components
from bokeh.models import Plot
from bokeh.resources import Resources

from explorer.plots.cards import STYLESHEET

_LAYOUT = """
body { max-width: 1100px; margin: 20px auto; padding: 0 16px; font: 14px system-ui, sans-serif; color: #1b1f24; }
h1 { font-size: 20px; }
pre { padding: 10px; white-space: pre-wrap; border-radius: 4px; background: #8a919c1c; }
.rx-beside { display: flex; gap: 16px; }
.rx-beside > div { flex: 1 1 0; min-width: 0; }
"""


@dataclass(frozen=True)
class Group:
    """Parts above each other, or side by side. A part is a group, HTML from `cards`, or a HoloViews figure."""

    parts: Sequence[Any]
    side_by_side: bool = False
    width: int | None = None


def html_report(title: str, content: Group) -> str:
    scripts: list[str] = []

    def markup(part: Any) -> str:
        if isinstance(part, str):
            return f"<div>{part}</div>"
        if isinstance(part, Group):
            kind = ' class="rx-beside"' if part.side_by_side else ""
            size = "" if part.width is None else f' style="flex:none;width:{part.width}px"'
            return f"<div{kind}{size}>{''.join(map(markup, part.parts))}</div>"
        script, place = components(as_bokeh(part))
        scripts.append(script)
        return f"<div>{place}</div>"

    body = markup(content)
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<link rel="icon" href="data:,"><style>{STYLESHEET}{_LAYOUT}</style>{bokeh_scripts() if scripts else ""}'
        f"<body><h1>{escape(title)}</h1>{body}{''.join(scripts)}</body></html>"
    )


def as_bokeh(figure: Any) -> Any:
    # Only in server mode does HoloViews take this document. Otherwise it takes that of whichever page is being served.
    model = hv.renderer("bokeh").instance(mode="server").get_plot(figure, doc=Document()).state
    for plot in model.select({"type": Plot, "sizing_mode": "fixed"}):
        # Those are sized by their frames, and Bokeh would warn that they lack a width.
        plot.sizing_mode = None
    return model


def bokeh_scripts() -> str:
    # Not Resources.render, which adds links to a CDN for each of Panel's models.
    return "".join(
        f"<script>{each}</script>" for each in Resources("inline", components=["bokeh", "bokeh-widgets"]).js_raw
    )
