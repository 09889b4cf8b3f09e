"""A search's state as HTML: every edge at a glance, one edge in full, and a cell as a graph."""

import math
from html import escape

import torch

from explorer.models.cells import edge_place
from explorer.nas.result import RULE_NAMES, SearchResult
from explorer.nas.toy import ARMS, arm_mean
from explorer.plots import cards
from explorer.plots.bandit import courses
from explorer.plots.style import BLUE, GREY, ORANGE

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def _places(result: SearchResult) -> dict[str, tuple[int, int, int]]:
    """Edges that are not named as a cell's form a chain."""
    return {edge: edge_place(edge) or (1, at, at + 1) for at, edge in enumerate(result.edges)}


def _alive(result: SearchResult, edge: str) -> list[bool]:
    pruned = {entry["pruned"].get(edge) for entry in result.history}
    return [each not in pruned for each in result.operations]


def short_name(operation: str) -> str:
    return operation.replace("_conv", "").replace("_pool", "").replace("3x3", "3").replace("5x5", "5").replace("_", " ")


def overview(result: SearchResult) -> str:
    """A row for each cell and a button for each edge, with its leader and a bar for each operation's score."""
    scores = ((result.lower + result.upper)[-1] / 2).double()
    low, high = scores.nan_to_num(torch.inf).amin(1, True), scores.nan_to_num(-torch.inf).amax(1, True)
    heights = (25 + 75 * ((scores - low) / (high - low)).nan_to_num(1)).tolist()
    rows: dict[int, list[str]] = {}
    for at, (edge, (cell, source, node)) in enumerate(_places(result).items()):
        leader = result.architecture[edge]
        bars = "".join(
            f'<i style="height:{height if alive else 6:.0f}%;'
            f'background:{ORANGE if name == leader else BLUE if alive else GREY}"></i>'
            for name, height, alive in zip(result.operations, heights[at], _alive(result, edge), strict=True)
        )
        rows.setdefault(cell, []).append(
            f'<button value="{at}" aria-label="{escape(edge)}">'
            f"<span>{source}→{node} <b>{escape(short_name(leader))}</b></span><div>{bars}</div></button>"
        )
    return "".join(f'<div class="rx-cells"><span>Cell {cell}</span>{"".join(row)}</div>' for cell, row in rows.items())


def edge_table(result: SearchResult, edge: str) -> str:
    rows = [[name, "untried", "", ""] for name in result.operations]
    chances = None if result.probabilities is None else result.probabilities[-1, result.edges.index(edge)]
    for each in courses(result, edge):
        lower, upper = each.lower[-1], each.upper[-1]
        fate = "" if chances is None else f"{chances[each.lane]:.0%}"
        fate = f"pruned at {each.evaluations[-1]}: lowest UCB" if each.is_pruned else fate
        rows[each.lane][1:] = f"{(lower + upper) / 2:.3f}", f"{lower:.3f} to {upper:.3f}", fate
    return cards.table(["", "Score", "LCB to UCB", "Chance next"], rows)


def cell_graph(result: SearchResult, chosen: str) -> str:
    """The chosen edge's cell. An edge's line thins as its operations are pruned, and bears its leader's name."""
    places = _places(result)
    edges = {edge: place[1:] for edge, place in places.items() if place[0] == places[chosen][0]}
    count = 1 + max(node for _, node in edges.values())
    angles = [math.pi * (1 - 2 * node / max(count, 3)) for node in range(count)]
    points = [(170 + 150 * math.cos(each), 130 - 115 * math.sin(each)) for each in angles]
    lines, labels = [], []
    for edge, (source, node) in edges.items():
        (x1, y1), (x2, y2) = points[source], points[node]
        colour, width = ORANGE if edge == chosen else BLUE, 1 + sum(_alive(result, edge)) * 8 / len(result.operations)
        stroke, name = f'stroke="{colour}" stroke-width="{width:.1f}"', escape(short_name(result.architecture[edge]))
        lines.append(f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" {stroke} opacity=".4"/>')
        labels.append(f'<text x="{(x1 + x2) / 2:.0f}" y="{(y1 + y2) / 2 + 4:.0f}">{name}</text>')
    for node, (x, y) in enumerate(points):
        labels.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="13" fill="{BLUE}"/>')
        labels.append(f'<text x="{x:.0f}" y="{y + 4:.0f}" fill="#fff">{node}</text>')
    look = 'style="width:100%;max-height:260px" fill="currentColor" font-size="13" text-anchor="middle"'
    return (
        f'<svg viewBox="0 0 340 260" role="img" aria-label="The cell as a graph" {look}>{"".join(lines + labels)}</svg>'
    )


def heading(result: SearchResult) -> str:
    power = str(len(result.edges)).translate(_SUPERSCRIPTS)
    left = f"{result.operations_left}{power * (result.operations_left > 1)} of {len(result.operations)}{power}"
    return cards.paragraph(f"{result.summary()[0]}; {left} architectures left.", "heading")


def toy_outcome(result: SearchResult) -> str:
    others = (f"{RULE_NAMES[rule]}: {arm_mean(each['architecture']):.2f}." for rule, each in result.baselines.items())
    kept = f"{result.rule_name} keeps the arm with mean {arm_mean(result.architecture):.2f}"
    heading = cards.paragraph(f"{kept}; the best has {max(ARMS.values()):.2f}.", "heading")
    return heading + cards.paragraph(f"With as many evaluations: {' '.join(others)}")
