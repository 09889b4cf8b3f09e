"""What each page shows is the answer to what its controls ask."""

import re

import pytest
import torch

import explorer as ex
from explorer.app.remedies import in_the_pages_words
from explorer.core.assets import ASSETS
from tests.driving import Driver
from tests.known import linear, pixels, write_pictures
from tests.test_large_sets import PIXELS, files_of, little_memory, small_chunks, write_folder

PHOTOS = sorted((ASSETS / "images" / "photos").glob("*.png"))


def test_the_users_model_and_images_are_attacked_as_in_python():
    page = Driver(linear(), pixels(30)).image(25).press("L2").wait()
    assert torch.equal(page.shown("adv").images, ex.attack(linear(), pixels(30)[25], norm="l2", eps=0.5).images)
    assert "no contrastive head" in page.text


def test_only_the_last_of_many_slider_moves_is_shown():
    page = Driver()
    for notch in range(1, 13):
        page.set("Budget ε", notch)
    assert page.wait().shown("adv").settings["eps"] == 12 / 255
    assert torch.equal(page.shown("back").given, page.shown("adv").images)


def test_a_result_opens_with_its_own_adversarial_images_until_a_control_moves():
    result = ex.load_adversarial(linear(), pixels(), pixels() + 0.01, eps=0.02)
    page = Driver(linear(), result).image(4).wait()
    assert torch.equal(page.shown("adv").images, result.images[4:5])
    assert torch.equal(page.ran(your_model=linear(), your_result=result)["adv"].images, result.images[4:5])
    assert "6 images fall at L∞ ≤ 0.02" in page.go("Failures").wait().text
    assert "PGD-19" in page.set("Steps", 19).wait().text


def test_a_model_that_does_not_fit_gives_a_sentence_with_the_pages_remedy():
    page = Driver(linear(), pixels(shape=(3, 9, 9)))
    assert "fails on 3-channel images of 9x9" in page.text
    assert "Choose other images" in page.text
    assert "load_images" not in page.text
    for title in page.screen.tabs.widget.items:
        page.go(title).wait()
        assert "Run again" in page.labels


@pytest.mark.parametrize(
    "fault",
    [
        lambda: ex.load_images(255 * pixels() - 100),
        lambda: ex.reverse(linear(), pixels()),
        lambda: ex.load_model(ASSETS / "recorded" / "search-mnist.safetensors"),
        lambda: ex.load_result(ASSETS / "models" / "mnist-pgd.safetensors"),
        lambda: ex.train("mnist-sample", "alp", pairing_weight=-1),
        lambda: ex.attack(linear(), pixels(), eps=3),
        lambda: ex.attack(ex.load_model(linear(), mean=[0, 0]), pixels()),
    ],
)
def test_the_librarys_remedies_are_put_in_the_pages_words(fault):
    with pytest.raises(ex.InputError) as refusal:
        fault()
    python = r"\w=|\b[a-z]+_[a-z]+\b(?![^ ]*/)"
    assert re.search(python, str(refusal.value))
    assert not re.search(python, in_the_pages_words(str(refusal.value)))


def test_an_old_result_is_dimmed_and_not_exported_and_cancelling_keeps_the_clean_image():
    page = Driver().image(1)
    assert page.is_dimmed
    assert "turning cat into" in page.text
    assert "images[1]" in page.code
    assert page.screen.section.figures() == []
    page.screen.share.send("Save the page as HTML")
    assert b"turning cat into" not in page.saved()[1].partition(b"<body>")[2]
    page.image(2).workspace.attacking.cancel()
    page.workspace.redraw()
    assert "turning" not in page.text
    assert 'alt="Clean"' in page.screen.section.cards.widget.object
    assert "Reversed" not in page.go("Reverse").text
    assert "Image 2." in page.press("Run again").wait().text
    assert not page.is_dimmed


def test_targeting_the_label_says_so():
    page = Driver().set("Target", "cat").wait()
    assert "the target, cat, is this image's own label" in page.text
    assert "does not reach" not in page.text


def test_the_sidebar_hides_the_controls_that_a_page_ignores():
    page = Driver(linear(), pixels())
    assert not {"Attack", "Budget ε", "Steps", "Target"} & {*page.go("Certify").labels, *page.go("Search").labels}
    assert {"Budget ε", "Steps"} & {*page.go("Reverse", "The honest table").labels} == {"Budget ε"}


def test_failures_state_the_accuracy_at_the_sidebars_budget():
    model = ex.load_model(linear(shape=(1, 28, 28), classes=10), size=28)
    images = pixels(8, (1, 28, 28))
    page = Driver(model, images, page="Failures", budget="0.5")
    assert f"at L∞ ≤ 0.00625: {ex.evaluate(model, images, eps=0.00625).rate_at(0.00625)}" in page.text
    assert "of 8 images fall at L∞ ≤ 0.4, the largest budget tried" in page.text
    assert "255" not in page.text + page.control("Budget ε").value_label
    assert "at L∞ ≤ 0: 100.0%" in page.set("Budget ε", 0).wait().text


def test_a_cancelled_evaluation_can_be_run_again():
    page = Driver(linear(), pixels()).go("Failures").press("Cancel")
    assert "Cancelled." in page.text
    assert "Live: 6 images of your images" in page.press("Run again").wait().text


def test_a_head_can_be_fitted_again_and_its_python_gives_the_same_reversal(monkeypatch):
    monkeypatch.chdir(PHOTOS[0].parent)
    model = ex.load_model(linear(), size=8)
    page = Driver(model, pixels()).upload("Upload images", PHOTOS[0]).wait().press("Fit a contrastive head").wait()
    assert "the very images shown" in page.text
    assert torch.equal(page.ran(your_model=model)["back"].images, page.shown("back").images)
    page.upload("Upload images", PHOTOS[1]).wait()
    assert f"fitted on the upload {PHOTOS[0].name}, not on these" in page.text
    assert "the very images shown" not in page.text
    assert "the very images shown" in page.press("Fit it again, on these").wait().text
    assert page.query["own"] == "a fitted head"


def test_too_few_successes_and_no_budget_are_put_in_words():
    page = Driver(linear(), pixels(6), page="Causes", section="Whole sets", budget="0")
    for budget in (0, 0.001):
        page.set("Budget ε", budget).press("Whole sets").wait().press(
            "Run live on the sidebar's first 20 images"
        ).wait()
        assert "Too few images were fooled: raise the budget" in page.text
        page.press("The detector").wait().press("Run live on the sidebar's images").wait()
        assert "Too few images were fooled: raise the budget" in page.text
        assert not re.search(r"\b(nan|inf)\b", page.text)


def test_own_attacks_and_defences_follow_the_sliders_and_have_links_and_python():
    own = {
        "attacks": {"brighter": lambda model, x, y, eps: x + eps},
        "defences": {"coarse": lambda x: (4 * x).round() / 4},
    }
    page = (
        Driver(linear(), pixels(), **own).set("Attack", "brighter").set("Defence", "coarse").set("Budget ε", 4).wait()
    )
    assert "brighter, L∞ ≤ 4/255" in page.text
    assert torch.equal(page.shown("adv").logits, linear()((4 * (pixels()[:1] + 4 / 255)).round() / 4))
    names = page.ran(
        your_model=linear(), your_images=pixels(), your_attacks=own["attacks"], your_defences=own["defences"]
    )
    assert torch.equal(names["adv"].logits, page.shown("adv").logits)
    assert Driver(linear(), pixels(), **own, **page.query).text == page.text
    assert "defence coarse; attack brighter" in Driver(linear(), pixels(), **page.query).text
    for bad in ({"attacks": {"pgd": print}}, {"defences": [print]}):
        with pytest.raises(ex.InputError, match=r"in the menu already|dictionary of functions"):
            ex.Dashboard(**bad)


def test_an_old_value_that_the_browser_sends_back_is_put_right():
    page = Driver(linear(), pixels(), page="Failures")
    page.control("Export").disabled, page.control("Budget ε").value_label = True, "1/255"
    assert (page.control("Export").disabled, page.control("Budget ε").value_label) == (False, "8/255")


def test_all_of_a_large_set_is_evaluated_and_paged_through(tmp_path, cache, monkeypatch):
    small_chunks(monkeypatch)
    files_of(folder := write_folder(tmp_path / "pictures"))[10].write_bytes(b"")
    model = ex.load_model(linear(3), size=8)
    expected = ex.evaluate(model, folder, eps=16 / 255)
    with little_memory():
        page = Driver(model, folder, page="Failures").set("Evaluate", "all").wait()
        assert "Live: 47 images of your images" in page.text
        assert "Could not read 0/10.png" in page.text
        assert page.workspace.evaluating.value.names == expected.names
        assert ".readable()" in page.code
        page.workspace.choose({"image": 46, "failure": True})
        assert torch.equal(page.wait().go("Attack").wait().shown("adv").clean[0], PIXELS[47])
    assert not list(cache.rglob("*.pixels"))


def test_a_folder_called_photos_is_the_users_in_python_and_is_not_the_menus(tmp_path, monkeypatch):
    write_pictures(tmp_path / "photos", "mine.png")
    monkeypatch.chdir(tmp_path)
    assert ex.load_images("photos").names == ["mine.png"]
    page = Driver().set("Images", "photos").wait()
    assert page.workspace.subject.images.names == ex.load_images(PHOTOS[0].parent, model="cifar10-standard").names


def test_uploaded_images_stay_when_the_model_changes():
    page = Driver(ex.load_model(linear(), size=8), pixels()).upload("Upload images", PHOTOS[0]).wait()
    page.set("Model", "cifar10-standard").wait().set("Model", "your model").wait()
    assert page.control("Images").value == "uploaded"
