"""The page's side of other people's models and files."""

import io
import shutil

import pytest
import torch
import torchvision

import explorer as ex
from explorer.app import catalog
from explorer.app.script import script
from tests.known import linear, pixels, write_pictures


def form_of(dashboard):
    dashboard.workspace.wait()
    dashboard.sources.model.value = "another model…"
    return dashboard.sources.form


def submitted(dashboard, name="", file=None, **fields):
    form = form_of(dashboard)
    form.name_field.value_input = name
    for field, text in fields.items():
        form.fields[field].value = text
    if file is not None:
        form.upload.param.update(filename=file.name, value=file.read_bytes())
    form.open()
    form.task.wait()
    dashboard.workspace.wait()
    return form.task.status.object


def test_weights_for_a_named_architecture_and_a_zip_with_its_table_work_as_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"net": torchvision.models.resnet18(num_classes=2).state_dict()}, tmp_path / "mine.pt")
    shutil.make_archive("set", "zip", write_pictures(tmp_path / "set", "a.png", "b.png"))
    (tmp_path / "table.csv").write_text("File;Label\r\nb;Cat\r\na;dog\r\n")
    dashboard = ex.Dashboard()
    fields = {"mean": "(0.4, 0.5, 0.6)", "std": "0.2", "size": "16", "classes": "cat, dog"}
    assert submitted(dashboard, "torchvision/resnet18", tmp_path / "mine.pt", **fields) == ""
    workspace = dashboard.workspace
    workspace.upload([(name, (tmp_path / name).read_bytes()) for name in ("table.csv", "set.zip")])
    workspace.wait()
    assert dashboard.sources.model.value == "opened 1: mine.pt"
    assert workspace.subject.images.labels.tolist() == [1, 0]
    assert "Cat → 0 (cat)" in workspace.loading.status.object
    exec(script(dashboard.on_screen().code()), names := {})
    assert torch.equal(names["adv"].images, workspace.attack.images)
    assert "opened 1: mine.pt" not in ex.Dashboard().sources.model.options


def test_a_saved_model_uploads_whole_and_weights_fit_the_users_own_class(tmp_path):
    dashboard = ex.Dashboard(linear(), pixels())
    torch.save(linear(seed=5).state_dict(), tmp_path / "a.pt")
    assert "no architecture" in submitted(dashboard, file=tmp_path / "a.pt")
    assert submitted(dashboard, "your model", tmp_path / "a.pt") == ""
    assert dashboard.workspace.attack.model_hash == ex.load_model(linear(seed=5)).weights_hash()
    assert submitted(dashboard, file=ex.load_model("cifar10-robust").save(tmp_path / "b.safetensors")) == ""
    assert dashboard.workspace.reversal is not None


def test_the_form_takes_no_path_and_no_code(tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "names.txt").write_text("secret\nnames\n")
    torch.save(linear().state_dict(), weights := tmp_path / "a.pt")
    dashboard = ex.Dashboard(linear(), pixels())
    for name in (f"{tmp_path}/code.py:Net", "os:getcwd", f"timm/../../..{tmp_path}/code.py:Net", f"hf/{tmp_path}"):
        assert "no model named" in submitted(dashboard, name, weights)
    assert not (tmp_path / "ran").exists()
    submitted(dashboard, "your model", weights, classes=str(tmp_path / "names.txt"))
    assert "secret" not in str(dashboard.workspace.open_model(dashboard.workspace.view.model).classes)
    with pytest.raises(ex.InputError, match="only the server's own machine"):
        catalog.check_name("hf/owner/name", is_local=False)


def test_a_wrong_choice_of_files_gets_a_sentence():
    workspace = ex.Dashboard(linear(), pixels()).workspace
    workspace.upload([("a.zip", b""), ("b.png", io.BytesIO().getvalue())])
    workspace.wait()
    assert "one zip" in workspace.loading.status.object
