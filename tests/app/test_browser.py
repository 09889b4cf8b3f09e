"""The real `panel serve explorer` in Chromium, with every other host unreachable."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

import explorer as ex
from explorer.app.screen import PAGES
from explorer.core.assets import ASSETS
from tests.browser import CHROMIUM, browsing, choose, click, new_page, rest, see, serving, settle
from tests.walk import Walk, held

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome on the PATH")

PLOTTED = """column => [...Bokeh.documents[0].all_models]
    .filter(model => model.type == "ColumnDataSource" && column in model.data)
    .map(model => Array.from(model.data[column], each => each.length ?? each))"""


@pytest.fixture(scope="module")
def opener():
    with serving() as url, browsing() as browser:
        yield url, browser


@pytest.fixture
def page(opener):
    url, browser = opener
    page = new_page(browser)
    page.goto(url)
    see(page, "Reverse attack, ")
    yield page
    settle(page)
    assert page.problems == []
    page.context.close()


def wait_for_plot(page, column, condition):
    page.wait_for_function(f"column => ({condition})(({PLOTTED})(column))", arg=column)


def test_attack_opens_on_a_result_and_follows_every_control(page):
    see(page, "PGD-20, L∞ ≤ 8/255, untargeted: it succeeds")
    for name in ("Clean", "Attack ×16", "Adversarial", "Reversed"):
        expect(page.get_by_role("img", name=name, exact=True)).to_be_visible()
    page.get_by_role("slider", name="Budget").press("ArrowRight")
    see(page, "PGD-20, L∞ ≤ 8.5/255")
    page.get_by_role("slider").nth(1).press("ArrowLeft")
    see(page, "PGD-19")
    page.get_by_role("slider", name="Budget").press("Home")
    click(page, "button", "Image 1: ship")
    see(page, "it fails, and the model still says ship")
    page.get_by_role("slider", name="Budget").press("End")
    choose(page, "Target", "frog")
    see(page, "targeted: it succeeds, turning ship into frog")
    click(page, "button", "L2")
    choose(page, "Attack", "FGSM")
    see(page, "FGSM, L2 ≤ 2, targeted")


def test_failures_open_on_results_and_a_click_carries_the_image_to_the_other_pages(page):
    click(page, "tab", "Failures")
    see(page, "Recorded: 1,000 CIFAR-10 test images")
    see(page, "Live: 20 images")
    wait_for_plot(page, "robust", "curves => curves.filter(each => each[0] > 0.8 && each.at(-1) == 0).length == 4")
    choose(page, "Class", "ship")
    expect(page.get_by_role("button", name=re.compile(r"Image \d+: cat to"))).to_have_count(0)
    page.get_by_role("button", name="Image 1: ship to").click()
    see(page, "Image 1: Worst case")
    wait_for_plot(page, "image", "sources => sources.some(each => each[0] == 625)")
    click(page, "button", "Grad-CAM")
    click(page, "button", "Export")
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile(r"Save \d+ PNGs")).click()
    assert "table.csv" in zipfile.ZipFile(download.value.path()).namelist()
    click(page, "tab", "Attack")
    see(page, re.compile(r"Worst case .* it succeeds, turning ship"))
    page.get_by_role("slider", name="Budget").press("ArrowRight")
    see(page, "PGD-20, L∞ ≤ 8.5/255")


def test_reverse_replays_its_steps_and_opens_the_recorded_table(page):
    click(page, "tab", "Reverse")
    wait_for_plot(page, "consistency", "curves => curves.some(each => each.length == 11 && each[10] < each[0])")
    page.get_by_role("slider", name="Reversal step").press("Home")
    see(page, "lies 1.00 times as far")
    click(page, "button", "The honest table")
    expect(page.get_by_role("row", name="BPDA with EOT")).to_contain_text("200")


def test_causes_maps_interventions_whole_sets_and_detector(page):
    click(page, "tab", "Causes")
    see(page, "Occlusion: this model has no tokens")
    choose(page, "Model", "cifar10-vit")
    see(page, "Token removal")
    expect(page.get_by_role("row", name="Total variation")).to_have_text(re.compile(r"(\d\.\d{3}){3}"))
    expect(page.locator("[data-patch]:not([data-estimate])")).to_have_count(3 * 64)
    click(page, "button", "By hand")
    see(page, "Click a patch of the map")
    page.locator('[data-patch="0"]').drag_to(page.locator('[data-patch="17"]'))
    see(page, "6 repaired")
    page.locator('[data-patch="9"]').click()
    click(page, "button", "Remove them")
    see(page, "5 removed")
    click(page, "button", "Find a small repair")
    see(page, "patches restores the label")
    expect(page.locator(".rx-right")).to_have_count(1)
    click(page, "button", "Whole sets")
    see(page, "Sparsity (mS)")
    click(page, "button", "The detector")
    see(page, "At a threshold of")
    see(page, "Feature squeezing")


def test_certify_grows_a_live_curve_reads_a_log_and_shows_the_black_box(page):
    click(page, "tab", "Certify")
    expect(page.get_by_role("row", name="Recorded: cifar10-smooth, σ = 0.25")).to_contain_text("of 500")
    choose(page, "Most draws, n", "200")
    click(page, "button", "Certify the images")
    expect(page.get_by_role("row", name="Live: cifar10-smooth")).to_contain_text("of 20lower bounds")
    wait_for_plot(page, "certified", "curves => curves.filter(each => each.length > 10 && each[0] > 0.4).length >= 2")
    log = {"name": "<b>theirs", "mimeType": "text/plain", "buffer": b"idx\tlabel\tpredict\tradius\n0\t1\t1\t0.3\n"}
    page.locator("input[type=file]").last.set_input_files(log)
    expect(page.get_by_role("row", name="Log: <b>theirs")).to_contain_text("0.300")
    click(page, "button", "One image")
    click(page, "button", "Image 1: ship")
    see(page, re.compile(r"One of length \d\.\d+ changes it"))
    click(page, "button", "A black box")
    see(page, "ZO-AE-DS, CGE")
    expect(page.get_by_role("img", name="Decoded")).to_be_visible()


def test_defend_shows_claim_and_rebuttal_and_a_trained_model_joins_the_menu(page):
    click(page, "tab", "Defend")
    row = page.get_by_role("row", name="mnist-logit-squeezing")
    see(page, "Weak PGD is 40 steps")
    _, weak, _, _, worst, _ = (float(each) for each in re.findall(r"([\d.]+)%", row.inner_text()))
    assert weak > worst + 30
    click(page, "button", "Pairing weight")
    see(page, "logit-squeezing, weight 0.5")
    click(page, "button", "Train")
    see(page, "Start training")
    choose(page, "Method", "standard")
    page.get_by_role("textbox", name="Epochs").fill("2")
    click(page, "button", "Start training")
    see(page, "standard training on 3,920 images of mnist-sample")
    choose(page, "Model", "trained 1: standard small-cnn")
    click(page, "tab", "Attack")
    click(page, "button", "Fit a contrastive head")
    see(page, "Reverse attack, 10 steps, L∞ ≤ 0.1")


def test_search_replays_runs_live_beside_the_sliders_and_can_be_cancelled(page):
    click(page, "tab", "Search")
    see(page, "141 of 141 evaluations; 1 of 9²⁰")
    page.get_by_role("slider", name="Evaluation").press("Home")
    see(page, "1 of 141 evaluations; 9²⁰ of 9²⁰")
    click(page, "button", "Search on MNIST")
    see(page, re.compile(r"Searching: \d+%, about .* left"))
    click(page, "tab", "Attack")
    page.get_by_role("slider", name="Budget").press("ArrowLeft")
    see(page, "PGD-20, L∞ ≤ 7.5/255")
    click(page, "tab", "Search")
    see(page, re.compile(r"[1-9]\d of 141 evaluations; \d⁶ of"))
    click(page, "button", "Cancel")
    see(page, "Cancelled. What was finished is shown.")
    wait_for_plot(page, "reward", "curves => curves.some(each => each.length >= 10 && each.length < 141)")
    click(page, "button", "Known arms")
    see(page, "as published keeps the arm")
    choose(page, "Rule", "Anti-bandit, tuned")
    see(page, "tuned keeps the arm")


def test_uploads_and_errors(page):
    upload = page.locator("input[type=file]")
    upload.set_input_files({"name": "<b>notes.png", "mimeType": "image/png", "buffer": b"just text"})
    expect(page.get_by_role("alert")).to_contain_text("Could not read <b>notes.png")
    upload.set_input_files(ASSETS / "images" / "photos" / "chelsea.png")
    expect(page.get_by_role("button", name="Image chelsea.png")).to_be_visible()
    see(page, "With no label, the clean prediction stands in.")
    choose(page, "Model", "another model…")
    page.get_by_role("textbox", name="Name").fill("resnet_18")
    page.get_by_role("textbox", name="Name").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("timm has no model named 'resnet_18'")
    choose(page, "Model", "cifar10-robust")
    see(page, "Reverse attack, ")


def test_masked_gradients_in_l2_and_what_the_page_shows_after_a_visit_to_another_tab(page):
    choose(page, "Model", "mnist-pgd")
    click(page, "button", "L2")
    choose(page, "Attack", "FAB")
    see(page, "FAB-20, L2 ≤ 1,")
    expect(page.locator("strong").first).to_have_text("1")
    click(page, "tab", "Failures")
    see(page, "Found and overcome")
    is_drawn = "curves => curves.some(each => each.length > 4 && each[0] > 0.8 && each.at(-1) < 0.5)"
    wait_for_plot(page, "robust", is_drawn)
    click(page, "tab", "Attack")
    see(page, "FAB-20")
    click(page, "tab", "Failures")
    see(page, "Found and overcome")
    wait_for_plot(page, "robust", is_drawn)


def test_slider_labels_show_the_values_in_use(page):
    budget, _, stride = page.locator("strong").all()
    page.get_by_role("slider", name="Budget").press("End")
    page.get_by_role("slider", name="Step size").press("End")
    expect(budget).to_have_text("32/255")
    expect(stride).to_have_text("1 ε")
    click(page, "button", "L2")
    expect(budget).to_have_text("2")
    choose(page, "Model", "mnist-standard")
    expect(budget).to_have_text("4")


def test_patches_are_chosen_by_keyboard(page):
    page.goto(page.url.partition("?")[0] + "?page=Causes&section=By+hand")
    see(page, "0 repaired")
    page.get_by_role("checkbox", name="Patch in row 1, column 1:").focus()
    for key in ("ArrowRight", "ArrowDown", "Space", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    see(page, "2 repaired")
    page.wait_for_url("**patches=%5B9%2C10%5D**")


def test_saving_works_twice_the_title_is_no_link_and_the_reward_axis_follows_the_run(page):
    assert page.get_by_role("link", name="Robustness explorer").count() == 0
    click(page, "tab", "Search")
    choose(page, "Show", "Recorded: CIFAR-10")
    for _ in range(2):
        with page.expect_download() as download:
            click(page, "button", "Save as JSON")
        assert "operations" in json.loads(download.value.path().read_text())
    lines = held(page)
    (title,) = (lines[at - 1] for at, each in enumerate(lines) if each.startswith('chart [["Reward"'))
    low, high = json.loads(title.removeprefix("chart "))[1][1]
    assert all(low < each["reward"] < high for each in ex.load_result("recorded/search-cifar10").history)


def test_every_section_fits_a_window_of_1024_pixels(page):
    page.set_viewport_size({"width": 1024, "height": 768})
    for each in PAGES.values():
        click(page, "tab", each.title)
        for section in each.sections:
            if len(each.sections) > 1:
                click(page, "button", section.title)
            assert [line for line in held(page) if line.startswith("OUTSIDE")] == [], section.title


def test_a_random_walk_never_meets_a_wrong_or_stale_page(opener):
    url, browser = opener
    walk = Walk(browser, url, seed=1)
    walk.go(rests=4)
    assert walk.numbers_checked
    walk.page.context.close()


def test_a_lost_server_is_announced(opener):
    with serving() as url:
        (page := new_page(opener[1])).goto(url)
        rest(page)
    expect(page.get_by_role("alertdialog")).to_contain_text("The connection to the server is lost")
    page.context.close()
