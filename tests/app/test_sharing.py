"""Links, "Copy as Python" and exports, for every section of every page."""

import io
import zipfile
from urllib.parse import parse_qsl

import pytest
import torch
from bokeh.document import Document

import explorer as ex
from explorer.app.screen import PAGES
from explorer.core.result import Result
from explorer.plots.figure_files import for_the_browser
from tests.driving import Driver
from tests.known import linear, pixels

PLACES = [
    {"page": page.title} | ({"section": section.title} if len(page.sections) > 1 else {})
    for page in PAGES.values()
    for section in page.sections
]
LOST = "A link cannot bring back"


@pytest.fixture(scope="module")
def model():
    return ex.fit_reverser(ex.load_model(linear(), classes=["</script><b>", "$$x$$ {y}"]), pixels(8), updates=2)


def test_a_link_restores_the_sidebar_the_page_and_its_controls():
    chosen = {"model": "cifar10-robust", "image": "7", "norm": "l2", "budget": "12.5", "steps": "3", "target": "6"}
    chosen |= {"page": "Causes", "section": "By hand", "action": "keep", "patches": "[3,4]"}
    page = Driver(**chosen)
    assert chosen.items() <= page.query.items()
    attack = page.workspace.attacking.value
    assert (attack.model_name, attack.settings["eps"], attack.targets.tolist()) == ("cifar10-robust", 0.78125, [6])
    assert torch.equal(attack.clean, ex.load_images("cifar10-sample").images[[7]])
    assert (page.control("Target").value, page.screen.section.board.widget.chosen) == ("frog", [3, 4])
    assert LOST not in page.text


@pytest.mark.parametrize(
    "link",
    [
        "page=Failures&count=1000000000&order=margin&counted=Live&attribution=grad-cam&model=your+model",
        "page=Search&section=Networks&run=Recorded:+CIFAR-10&time=40&edge=3",
        "page=Certify&section=A+black+box&data=CIFAR-10&example=3",
        "page=Defend&section=Side+by+side&run=Recorded:+CIFAR-10&closer=0&beside=1",
        "page=Defend&section=Train&architecture=small-vit&method=trades&epochs=3&train_eps=8/255&train_target=",
    ],
)
def test_links_of_the_first_release_still_open(link):
    query = dict(parse_qsl(link, keep_blank_values=True))
    page = Driver(linear(), pixels(), **query)
    assert query.items() <= page.query.items()
    assert LOST not in page.text


def test_a_link_restores_a_gallery_failure_a_class_filter_and_the_open_form(model):
    page = Driver(model, pixels(30), page="Failures", count="100")
    page.set("Class", "$$x$$ {y}").screen.section.gallery.widget._handle_msg(25)
    page.set("Model", "another model…").set("Name", "resnet18").wait()
    for title in ("Failures", "Attack"):
        assert "Worst case" in page.go(title).wait().text
        other = Driver(model, pixels(30), **page.query)
        assert (other.text, other.query, other.control("Name").value_input) == (page.text, page.query, "resnet18")
    assert torch.equal(page.ran(your_model=model, your_images=pixels(30))["adv"].images, page.shown("adv").images)
    assert "PGD-20" in page.press("Attack afresh").wait().text


def test_a_link_cannot_set_what_the_controls_do_not_allow():
    hostile = {"model": "hf/anyone/anything", "images": "/etc", "image": "-1", "steps": "1e9", "page": "<b>"}
    hostile |= {"budget": "NaN", "target": "999", "count": "[", "device": "meta"}
    page = Driver(**hostile)
    assert page.query == Driver().query
    assert all(name in page.screen.notice.object for name in hostile.keys() - {"device"})
    assert "<b>" not in page.screen.notice.object


@pytest.mark.parametrize(
    "query", [{"steps": "1"}, {"budget": "3.5", "steps": "5", "stride": "0.5", "target": "random"}]
)
def test_the_copied_python_gives_the_images_on_screen(query):
    page = Driver(image="2", **query)
    names = page.ran()
    assert f"eps={query.get('budget', 8)} / 255" in page.code
    assert all(torch.equal(names[each].images, page.shown(each).images) for each in ("adv", "back"))


def test_the_failures_are_exported_as_often_as_asked(model):
    page = Driver(model, pixels(), page="Failures").press("Export").wait()
    save = next(each for each in page.labels if each.endswith("PNGs"))
    page.press(save).press(save)
    assert len(page.sent) == 2
    assert "table.csv" in zipfile.ZipFile(io.BytesIO(page.saved()[1])).namelist()
    assert save not in page.press("L2").labels


@pytest.mark.parametrize("place", PLACES, ids=lambda place: " ".join(place.values()))
def test_every_section_has_a_link_python_that_runs_a_report_and_figures(model, place, monkeypatch):
    # So that every finished part is drawn too, as on a slow machine.
    monkeypatch.setattr("explorer.app.task._REPORT_SECONDS", 0)
    page = Driver(model, pixels(4), **place, draws="200")
    assert place.items() <= page.query.items()
    assert Driver(model, pixels(4), **page.query).text == page.text
    names = page.ran(your_model=model, your_images=pixels(4))
    summaries = {repr(each) for each in names.values() if isinstance(each, Result)}
    assert {repr(each.value) for each in page.screen.section.answers if isinstance(each.value, Result)} <= summaries
    page.screen.main.get_root(Document())
    page.screen.share.send("Save the page as HTML")
    html = page.saved()[1].decode()
    assert "rx-text" in html.partition("<body>")[2]
    assert "</script><b>" not in html
    assert for_the_browser(page.screen.section.figures()) or place.get("section") == "Train"
