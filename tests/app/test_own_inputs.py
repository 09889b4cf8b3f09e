"""The page's side of other people's models and files."""

import shutil

import pytest
import torch
import torchvision

import explorer as ex
from explorer.app import catalog
from explorer.app.call import Upload
from tests.driving import Driver
from tests.known import linear, pixels, write_pictures


def submitted(page, name="", file=None, **fields):
    page.set("Model", "another model…").set("Name", name)
    for label, text in fields.items():
        page.set(next(each for each in page.labels if each.startswith(label)), text)
    if file is not None:
        page.upload("Upload weights", file)
    return page.press("Open the model").wait().text


def test_weights_for_a_named_architecture_and_a_zip_with_its_table_work_as_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"net": torchvision.models.resnet18(num_classes=2).state_dict()}, tmp_path / "mine.pt")
    shutil.make_archive("set", "zip", write_pictures(tmp_path / "set", "a.png", "b.png"))
    (tmp_path / "table.csv").write_text("File;Label\r\nb;Cat\r\na;dog\r\n")
    page, fields = Driver(), {"Mean": "(0.4, 0.5, 0.6)", "Std": "0.2", "Size": "16", "Classes": "cat, dog"}
    submitted(page, "torchvision/resnet18", tmp_path / "mine.pt", **fields)
    page.upload("Upload images", tmp_path / "table.csv", tmp_path / "set.zip").wait()
    assert page.control("Model").value == "opened 1: mine.pt"
    assert page.workspace.subject.images.labels.tolist() == [1, 0]
    assert "Cat → 0 (cat)" in page.text
    assert torch.equal(page.ran()["adv"].images, page.shown("adv").images)
    assert "opened 1: mine.pt" not in Driver().control("Model").options


def test_a_refused_model_is_mended_in_the_form_which_is_empty_for_the_next(tmp_path):
    page = Driver(linear(), pixels())
    torch.save(linear(seed=5).state_dict(), tmp_path / "a.pt")
    assert "no architecture. Fill in Name" in submitted(page, file=tmp_path / "a.pt")
    assert "1 class names were given for 2" in submitted(page, "your model", Classes="cat")
    assert not any(each.startswith("opened") for each in page.control("Model").options)
    submitted(page, "your model", Classes="cat, dog")
    assert page.shown("adv").model_hash == ex.load_model(linear(seed=5)).weights_hash()
    assert "Name" not in page.labels
    assert page.set("Model", "another model…").control("Classes, with commas").value_input == ""
    assert "Weights: bad.pt" in page.upload("Upload weights", Upload("bad.pt", b"?")).text
    submitted(page.press("Remove the file"), "mnist-pgd")
    assert page.control("Model").value == "mnist-pgd"
    submitted(page, file=ex.load_model("cifar10-robust").save(tmp_path / "b.safetensors"))
    assert page.shown("back") is not None


def test_the_form_takes_no_path_and_no_code(tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "names.txt").write_text("secret\nnames\n")
    torch.save(linear().state_dict(), weights := tmp_path / "a.pt")
    page = Driver(linear(), pixels())
    for name in (f"{tmp_path}/code.py:Net", "os:getcwd", f"timm/../../..{tmp_path}/code.py:Net", f"hf/{tmp_path}"):
        assert "no model named" in submitted(page, name, weights)
    assert not (tmp_path / "ran").exists()
    assert "1 class names were given" in submitted(page, "your model", weights, Classes=str(tmp_path / "names.txt"))
    with pytest.raises(ex.InputError, match="only the server's own machine"):
        catalog.check_name("hf/owner/name", is_local=False)


def test_a_wrong_choice_of_files_gets_a_sentence():
    page = Driver(linear(), pixels()).upload("Upload images", Upload("a.zip", b""), Upload("b.png", b""))
    assert "one zip" in page.wait().text


@pytest.mark.parametrize("table_first", [False, True])
def test_a_table_pairs_with_its_pictures_in_either_order_and_the_same_files_load_again(tmp_path, table_first):
    pictures = sorted(write_pictures(tmp_path, "a.png", "b.png").iterdir())
    page, uploads = Driver(linear(), pixels()), [pictures, [Upload("t.csv", b"file,label\nb.png,0\na.png,1\n")]]
    for files in uploads[:: -1 if table_first else 1]:
        page.upload("Upload images", *files).wait()
    assert page.workspace.subject.images.labels.tolist() == [1, 0]
    for _ in range(2):
        page.set("Images", "your images").wait().upload("Upload images", *pictures).wait()
        assert page.shown("adv").names == ["a.png"]


def test_the_menu_says_which_of_a_files_weights_were_taken(tmp_path):
    torch.save({"state_dict": linear(seed=1).state_dict(), "ema": linear(seed=2).state_dict()}, tmp_path / "a.pt")
    submitted(page := Driver(linear(), pixels()), "your model", file=tmp_path / "a.pt")
    assert page.control("Model").value == "opened 1: a.pt (raw weights from state_dict)"
