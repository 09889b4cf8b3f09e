"""A whole set under attack: accuracy against the budget, and which classes turn into which."""

from collections import Counter

import holoviews as hv
import numpy as np
from bokeh.palettes import interp_palette

from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.core.rates import Rate
from explorer.plots import cards
from explorer.plots.curves import budget_axis, rate_layers
from explorer.plots.style import BLUE, CHART, LAYER, as_label, as_title, percent_axis, side_by_side
from explorer.threats.norms import describe_budget

_MOST_CLASSES, _NAME_WIDTH = 12, 140
GALLERY_SIZE = 20
_COUNT_COLOURS = list(interp_palette(("#fdebde", "#f07d37"), 50))


def accuracy_curves(results: dict[str, EvaluationResult | None], height: int = 300) -> hv.Overlay:
    """A curve for each colour, with its 95% band. None leaves a colour empty."""
    present = [each for each in results.values() if each is not None]
    norm = present[-1].settings["norm"] if present else "linf"
    largest = max([1e-3, *(max(each.budgets) for each in present)])
    unit, label = budget_axis(norm, largest)
    layers = []
    for colour, result in results.items():
        points = np.empty((0, 4))
        if result is not None:
            rates = {0.0: Rate.of(~result.already_wrong)} | {eps: result.rate_at(eps) for eps in sorted(result.budgets)}
            points = np.array([(unit * eps, rate.value, *rate.interval) for eps, rate in rates.items()])
        layers += [
            *rate_layers(points, "budget", "robust", colour),
            hv.Scatter(points[:, :2], "budget", "robust").opts(color=colour, size=6, **LAYER),
        ]
    return hv.Overlay(layers).opts(
        xlabel=label,
        ylabel=f"Robust {present[-1].rate_name if present else 'accuracy'}",
        xlim=(0, 1.03 * unit * largest),
        ylim=(0, 1.02),
        height=height,
        **LAYER | percent_axis() | CHART,
    )


def confusions(result: AttackResult, height: int = 300) -> hv.Overlay:
    """The successes, counted by label and new prediction. Of many classes, those most involved."""
    pairs = Counter(
        zip(result.labels[result.success].tolist(), result.predictions[result.success].tolist(), strict=True)
    )
    shown = list(range(len(result.classes)))
    if len(shown) > _MOST_CLASSES:
        shown = list(dict.fromkeys(each for pair, _ in pairs.most_common() for each in pair))[:_MOST_CLASSES] or [0]
    cells = [
        (shown.index(to), -shown.index(label), count) for (label, to), count in pairs.items() if {label, to} <= {*shown}
    ]
    # Shades are given outright: HoloViews' colour map goes blank when all counts are equal.
    most = max(pairs.values(), default=1)
    shades = [_COUNT_COLOURS[(len(_COUNT_COLOURS) - 1) * count // most] for *_, count in cells]
    squares = [(x - 0.47, y - 0.47, x + 0.47, y + 0.47, shade) for (x, y, _), shade in zip(cells, shades, strict=True)]
    names = [as_label(result.classes[each], _NAME_WIDTH) for each in shown]
    # Names that take several lines need taller rows, and stand upright along the bottom.
    lines = max(each.count("\n") for each in names) + 1
    height = height if lines == 1 else max(height, 15 * lines * len(shown) + _NAME_WIDTH + 60)
    layers = [
        hv.Rectangles(squares, vdims="shade").opts(color="shade", line_alpha=0, **LAYER),
        hv.Labels([(x, y, str(count)) for x, y, count in cells]).opts(
            text_font_size="11px", text_color="#202020", **LAYER
        ),
    ]
    return hv.Overlay(layers).opts(
        title=as_title(result.origin, 280) + f"\nn = {len(result):,}",
        xlabel="Prediction under attack",
        ylabel="Label",
        xticks=list(enumerate(names)),
        yticks=[(-place, name) for place, name in enumerate(names)],
        xrotation=40 if lines == 1 else 90,
        xlim=(-0.5, len(shown) - 0.5),
        ylim=(0.5 - len(shown), 0.5),
        height=height,
        **LAYER | CHART | {"show_grid": False},
    )


def evaluation_figure(result: EvaluationResult) -> hv.Layout:
    figures = [accuracy_curves({BLUE: result}, 340), confusions(result, 340)]
    return side_by_side(figures)


def accuracy_at(result: EvaluationResult, eps: float) -> str:
    """A result that lacks this budget gives its nearest, and says which that is."""
    nearest = min([0, *result.budgets] if eps == 0 else result.budgets, key=lambda each: abs(each - eps))
    budget = describe_budget(result.settings["norm"], nearest)
    clean = Rate.of(~result.already_wrong)
    return f"Robust {result.rate_name} at {budget}: {result.rate_at(nearest)}. Clean: {clean.brief}."


def of_class(result: AttackResult, label: int, order: str) -> AttackResult:
    """The failures of one class, or with a label of -1, of all."""
    found = result.failures
    return found[(found.labels == label) | (label < 0)].sorted_by(order)


def gallery_sheet(result: AttackResult, label: int, order: str, sheet: int) -> str:
    found, eps = of_class(result, label, order), result.settings["eps"]
    budget = describe_budget(result.settings["norm"], max(eps) if isinstance(eps, list) else eps)
    text = f"{len(result.failures)} of {len(result)} images fall at {budget}, the largest budget tried."
    in_class = "" if label < 0 else f" Of those, in this class: {len(found)}."
    return cards.gallery(found[sheet * GALLERY_SIZE : (sheet + 1) * GALLERY_SIZE]) + cards.paragraph(
        f"{text}{in_class} Wrong from the start: {int(result.already_wrong.sum())}.", "muted"
    )
