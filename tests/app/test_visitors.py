"""`explorer serve` with a launch argument, in Chromium: reloads, links, uploads, exports and two visitors at once."""

import io
import re

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from tests.browser import CHROMIUM, browsing, choose, click, new_page, see, serving, settle, share
from tests.known import OWN_CLASS, linear

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome on the PATH")
HAS_WHITE_AXES = """[...Bokeh.documents[0].all_models]
    .find(each => each.type == "LinearAxis").axis_label_text_color == '#fff'"""
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    (folder / "models.py").write_text(OWN_CLASS)
    (folder / "names.txt").write_text(f"{HOSTILE}\n=cmd()\n")
    torch.save(linear().state_dict(), folder / "a.pt")
    launch = [
        "--model",
        f"{folder}/models.py:Net",
        "--weights",
        f"{folder}/a.pt",
        "--size",
        "8",
        "--classes",
        f"{folder}/names.txt",
    ]
    expiry = ["--check-unused-sessions", "500", "--unused-session-lifetime", "4000"]
    with serving(*expiry, "--args", *launch) as url, browsing() as browser:

        def open_page(address=url):
            page = new_page(browser)
            page.goto(address if address.startswith(("http", "file")) else url + address)
            return page

        yield open_page


def leave(*pages):
    for page in pages:
        settle(page)
        assert page.problems == []
        page.context.close()


def saved(page, item, path):
    with page.expect_download() as download:
        share(page, item)
    download.value.save_as(path)
    return path


def test_a_reload_finds_its_job_and_a_link_gives_another_visitor_the_view_alone(visit):
    first = visit("?model=cifar10-robust&image=3&page=Certify&draws=100000")
    see(first, "Recorded: cifar10-smooth")
    click(first, "button", "Certify the images")
    see(first, "Live: cifar10-smooth")
    first.wait_for_url("**Live**")
    second = visit(first.url)
    see(second, "A link cannot bring back these")
    expect(second.get_by_role("combobox", name="Model").first).to_have_text("cifar10-robust")
    expect(second.get_by_role("button", name="Cancel")).to_have_count(0)
    click(second, "button", "Certify the images")
    see(second, "waiting at place 1 in the queue")
    click(second, "button", "Cancel")
    click(first, "button", "Toggle theme")
    first.wait_for_function(HAS_WHITE_AXES)
    first.wait_for_timeout(1000)
    first.reload()
    see(first, "Live: cifar10-smooth")
    first.wait_for_function(HAS_WHITE_AXES)
    # Past the end of the session before the reload.
    first.wait_for_timeout(6000)
    click(first, "button", "Cancel")
    see(first, "Cancelled. What was finished is shown.")
    click(first, "tab", "Attack")
    first.get_by_role("slider", name="Budget").press("ArrowRight")
    see(first, "PGD-20, L∞ ≤ 8.5/255")
    first.wait_for_url("**budget=8.5**")
    leave(first, second)


def test_names_stay_text_on_the_page_and_in_its_exports(visit, tmp_path):
    page = visit("?page=Failures")
    see(page, "Live: 20 images")
    see(page, HOSTILE)
    share(page, "Copy as Python")
    expect(page.get_by_role("textbox", name="Text to copy")).to_have_value(
        re.compile(r"models\.py:Net.*ex\.evaluate", re.S)
    )
    click(page, "button", "Close")
    svg = saved(page, "as SVG", tmp_path / "a.svg").read_text(encoding="utf-8")
    assert "Worst case" in svg
    assert "<path" in svg
    assert "<img" not in svg
    assert len(Image.open(saved(page, "as PNG", tmp_path / "a.png")).getcolors(10**6)) > 50
    report = visit(saved(page, "as HTML", tmp_path / "a.html").as_uri())
    see(report, HOSTILE)
    expect(report.locator("canvas").first).to_be_visible()
    leave(page, report)


def test_a_checkpoint_of_100_mb_uploads_and_stays_with_its_visitor(visit, tmp_path):
    torch.save({"state_dict": linear(seed=2).state_dict(), "optimiser": torch.zeros(25_000_000)}, tmp_path / "big.pt")
    page = visit()
    choose(page, "Model", "another model…")
    page.get_by_role("textbox", name="Name").fill("your model")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "big.pt")
    see(page, "Weights: big.pt")
    click(page, "button", "Open the model")
    expect(page.get_by_role("combobox", name="Model").first).to_have_text("opened 1: big.pt")
    see(page, "PGD-20, ")
    page.wait_for_url("**big.pt**")
    other = visit(page.url)
    expect(other.get_by_role("combobox", name="Model").first).to_have_text("your model")
    Image.new("RGB", (9, 9), "red").save(picture := io.BytesIO(), "PNG")
    page.locator("input[type=file]").set_input_files(
        {"name": f"{HOSTILE}.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    )
    expect(page.get_by_role("button", name=f"Image {HOSTILE}.png")).to_be_visible()
    other.get_by_role("combobox", name="Images").click()
    expect(other.get_by_role("menuitem", name="mnist-sample")).to_be_visible()
    expect(other.get_by_role("menuitem", name="uploaded")).to_have_count(0)
    leave(page, other)
