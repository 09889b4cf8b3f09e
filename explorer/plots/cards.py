"""Tiles and summaries as HTML, which redraws far faster than a canvas and needs no script.

All text is escaped here: file and class names come from users.
"""

import base64
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from PIL import Image
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.core.rates import Rate
from explorer.core.result import Result
from explorer.plots.tiles import Bar, Tile, as_rgb
from explorer.threats.norms import describe_distance

STYLESHEET = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")


def picture_url(pixels: Tensor, largest_side: int = 512) -> str:
    picture = Image.fromarray(as_rgb(pixels))
    picture.thumbnail((largest_side, largest_side))
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def image(pixels: Tensor, escaped_text: str, largest_side: int = 512) -> str:
    # Small images keep square pixels; photographs would shimmer if scaled that way.
    crisp = " rx-crisp" if max(pixels.shape[1:]) <= 96 else ""
    return f'<img class="rx-picture{crisp}" alt="{escaped_text}" src="{picture_url(pixels, largest_side)}">'


def tile_row(tiles: Iterable[Tile], *, small: bool = False) -> str:
    return f'<div class="rx-row{" rx-small" if small else ""}">{"".join(map(_tile, tiles))}</div>'


def _tile(tile: Tile) -> str:
    title, caption = escape(tile.title), escape(tile.caption)
    kind = "rx-difference" if tile.is_difference else "rx-image"
    if tile.pixels is None:
        body = f'<div class="rx-empty">{caption}</div>'
    else:
        verdict, mark = {True: ("rx-right", "✓ "), False: ("rx-wrong", "✗ "), None: ("rx-muted", "")}[tile.right]
        mark = mark if tile.labelled else ""
        body = (
            f"{image(tile.pixels, title)}"
            f'<figcaption class="{verdict}">{mark}{caption}</figcaption>{"".join(map(_bar, tile.bars))}'
        )
    return f'<figure class="{kind}"><div class="rx-title">{title}</div>{body}</figure>'


def _bar(bar: Bar) -> str:
    return (
        f'<div class="rx-bar{" rx-label" if bar.is_label else ""}" title="{escape(bar.name)}">'
        f'<i style="width:{bar.probability:.1%}"></i><span>{escape(bar.name)}</span><b>{bar.probability:.1%}</b></div>'
    )


def paragraph(text: str, style: str = "") -> str:
    """`style` is a class of the stylesheet without its prefix: muted, warning, error or heading."""
    role = ' role="alert"' if style == "error" else ""
    return f'<div class="rx-text rx-{style}"{role}>{escape(text)}</div>'


def warnings(texts: Iterable[str]) -> str:
    return "".join(paragraph(each, "warning") for each in texts)


def summary(result: Result) -> str:
    title, *lines = result.summary()
    return paragraph(title, "heading") + "".join(map(paragraph, lines)) + warnings(result.warnings)


def legend(entries: Iterable[tuple[str, str]], *, heading: bool = False) -> str:
    """Names, each with its colour."""
    keys = (f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in entries)
    return f'<div class="rx-legend{" rx-heading" if heading else ""}">{"".join(keys)}</div>'


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(each)}</{tag}>" for each in cells) + "</tr>"

    return f'<table class="rx-table">{line(header, "th")}{"".join(line(row, "td") for row in rows)}</table>'


def rate_table(
    names: Collection[str], columns: Mapping[str, Sequence[Rate | str | None]], colours: Iterable[str] = ()
) -> str:
    """A bar and a 95% interval for each rate; a cell may also be text, or empty."""

    def cell(rate: Rate | str | None) -> str:
        if not isinstance(rate, Rate):
            return f"<td>{escape(rate or '')}</td>"
        value, _, interval = rate.brief.partition(" ")
        bar = f'<i style="width:{rate.value:.1%}"></i><span>{value}</span><small>{interval}</small>'
        return f'<td><div class="rx-bar rx-rate" title="{rate}">{bar}</div></td>'

    header = "".join(f"<th>{escape(each)}</th>" for each in ("", *columns))
    keys = [legend([each]) for each in zip(names, colours, strict=False)] or map(escape, names)
    rows = (
        f"<tr><td>{key}</td>{''.join(cell(each[row]) for each in columns.values())}</tr>"
        for row, key in enumerate(keys)
    )
    return f'<table class="rx-table rx-rates"><tr>{header}</tr>{"".join(rows)}</table>'


def command(text: str) -> str:
    return f'<code class="rx-command">{escape(text)}</code>' if text else ""


def gallery(result: AttackResult) -> str:
    """A button for each attacked image, whose value is its row in the whole result."""
    rows = range(len(result)) if result.indices is None else result.indices.tolist()
    margins, buttons = result.margins, []
    for place, row in enumerate(rows):
        label, prediction = (
            escape(str(result.class_names(each[[place]])[0])) for each in (result.labels, result.predictions)
        )
        distance = describe_distance(result.settings["norm"], float(result.distance[place]))
        about = f"Image {escape(result.names[place])}: {label} to {prediction} at {distance}"
        about += f", margin {margins[place]:.2f}"
        buttons.append(
            f'<button value="{row}" title="{about}" aria-label="{about}">{image(result.images[place], "", 128)}'
            f'<span>{label}</span><span class="rx-wrong">→ {prediction}</span>'
            f'<span class="rx-muted">{distance}</span></button>'
        )
    return f'<div class="rx-gallery">{"".join(buttons)}</div>'
