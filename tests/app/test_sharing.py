"""Links, "Copy as Python" and exports, for every section of every page."""

from urllib.parse import parse_qsl

import pytest
import torch
from bokeh.document import Document

import explorer as ex
from explorer.app.dashboard import _PAGES
from explorer.app.script import script
from explorer.app.share import contents
from explorer.app.task import Task
from explorer.plots.figure_files import for_the_browser
from explorer.plots.report import Group, html_report
from tests.known import linear, pixels

PLACES = [
    {"page": page.title} | ({} if section is None else {"section": section.title})
    for page in _PAGES
    for section in getattr(page, "sections", [None])
]


def opened(model=None, images=None, /, **query):
    dashboard = ex.Dashboard(model, images)
    dashboard.follow(query)
    dashboard.workspace.wait()
    page = dashboard.on_screen()
    for part in vars(getattr(page, "section", page)).values():
        if isinstance(task := getattr(part, "task", part), Task):
            task.wait()
    return dashboard


def query_of(dashboard):
    return dict(parse_qsl(dashboard.link.address.query, keep_blank_values=True))


def ran(dashboard, **given):
    exec(script(dashboard.on_screen().code()), given)
    return given


def test_a_link_restores_the_sidebar_the_page_and_its_controls():
    chosen = {"model": "cifar10-robust", "image": "7", "norm": "l2", "budget": "12.5", "steps": "3", "target": "6"}
    chosen |= {"page": "Causes", "section": "By hand", "action": "keep", "patches": "[3,4]"}
    first = opened(**chosen)
    assert chosen.items() <= query_of(first).items()
    second = opened(**query_of(first))
    attack = second.workspace.attack
    assert (attack.model_name, attack.settings["eps"], attack.targets.tolist()) == ("cifar10-robust", 0.78125, [6])
    assert torch.equal(attack.clean, ex.load_images("cifar10-sample").images[[7]])
    assert second.on_screen().section.board.chosen == [3, 4]
    assert second.notice.object == ""


def test_a_link_cannot_set_what_the_controls_do_not_allow():
    hostile = {
        "model": "hf/anyone/anything",
        "images": "/etc",
        "image": "-1",
        "steps": "1e9",
        "page": "<b>",
        "budget": "NaN",
    }
    dashboard = opened(**hostile, target="999")
    assert query_of(dashboard) == query_of(opened())
    assert all(name in dashboard.notice.object for name in hostile)
    assert "<b>" not in dashboard.notice.object


def test_the_copied_python_gives_the_images_on_screen():
    dashboard = opened(image="2", budget="3.5", steps="5", stride="0.5", target="least-likely")
    names = ran(dashboard)
    assert "eps=3.5 / 255" in script(dashboard.on_screen().code())
    assert torch.equal(names["adv"].images, dashboard.workspace.attack.images)
    assert torch.equal(names["back"].images, dashboard.workspace.reversal.images)


@pytest.mark.parametrize("place", PLACES, ids=lambda place: " ".join(place.values()))
def test_every_section_has_a_link_python_that_runs_a_report_and_figures(place):
    model = ex.fit_reverser(ex.load_model(linear(), classes=["</script><b>", "$$x$$ {y}"]), pixels(8), updates=2)
    dashboard = opened(model, pixels(4), **place, **{"draws": "200"})
    page = dashboard.on_screen()
    assert dashboard.link.restore(query_of(dashboard)) == []
    assert place.items() <= query_of(dashboard).items()
    names, shown = ran(dashboard, your_model=model, your_images=pixels(4)), getattr(page, "section", page)
    on_screen = shown.runs.result if hasattr(shown, "runs") else getattr(shown, "shown", None)
    if "result" in names:
        columns = ["radius", "votes"] if place.get("section") == "One image" else slice(None)
        theirs, ours = (
            each.to_frame().drop(columns="seconds", errors="ignore")[columns] for each in (names["result"], on_screen)
        )
        assert theirs.equals(ours)
    page.layout.get_root(Document())
    html = html_report("A page", Group(list(contents(page.layout))))
    assert "rx-text" in html.partition("<body>")[2]
    assert "</script><b>" not in html
    assert for_the_browser(page.figures()) or place.get("section") == "Train"
