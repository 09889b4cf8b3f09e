import shutil
import unicodedata
import zipfile

import pandas as pd
import pytest
import torch

import explorer as ex
from explorer.core.assets import ASSETS
from tests.known import BYTES_AS_PIXELS, write_pictures

TABLE = "file,label\na.png,cat\ncafé.png,truck\nsub/c.png,ship\n"


@pytest.fixture
def folder(tmp_path):
    return write_pictures(tmp_path / "photos", "a.png", "café.png", "sub/c.png")


def labelled(source, **options):
    images = ex.load_images(source, model="cifar10-standard", **options)
    return dict(zip(images.names, images.labels.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n"),
        TABLE.replace(",", "\t").upper(),
        TABLE.replace("\n", "\n,\n\n"),
        "Class Name, Notes, File Name\n Cat ,x,a\ntruck,,café\nship,,C:\\Users\\me\\sub\\c.png\n",
        unicodedata.normalize("NFD", TABLE),
        "image_id,true_label\nsub/c,8\na,3\ncafé,9\n",
        "file,label\na,3.0\ncafé,9.0\nc,8.0\n",
        "file,label\na,3.000e+00\ncafé,9E+00\nc,8\n",
        "id,breed\na,cat\ncafé,truck\nc,ship\n",
        "image_name,age,target\na,1,3\ncafé,2,9\nc,3,8\n",
        ",Art,Bild\n0,cat,a\n1,truck,café\n2,ship,c\n",
        TABLE.partition("\n")[2],
    ],
    ids=[
        "clean",
        "excel",
        "capitals",
        "empty rows",
        "typed",
        "macOS",
        "indices",
        "3.0",
        "savetxt",
        "breed",
        "target",
        "German",
        "bare",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_labels(folder, text):
    (table := folder.parent / "table.csv").write_bytes(text.encode())
    assert labelled(folder, labels=table) == {"a.png": 3, "café.png": 9, "sub/c.png": 8}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My labels,\n" + TABLE, "no title above"),
        ("My labels\n\n" + TABLE, "no title above"),
        ("file,breed,age\na.png,cat,3\n", "file, breed, age.*label_key="),
        (TABLE + "A.PNG,dog\n", "both 'cat' and 'dog'"),
        ("file,label\nx.png,cat\n", "none of the pictures"),
        (TABLE.replace("truck", "lorry"), "no class named 'lorry'"),
        ("file,label\na,3\ncafé,n/a\nc,8\n", r"no class named 'n/a'\."),
        ("file,label\na,\nc,\n", "column label of table.csv is empty"),
    ],
    ids=range(8),
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(folder, text, message):
    (table := folder.parent / "table.csv").write_bytes(text.encode())
    with pytest.raises(ex.InputError, match=message):
        labelled(folder, labels=str(table))


def test_a_workbook_reads_as_its_table(folder):
    table = pd.DataFrame({"Photo": ["a", "café", "c"], "Breed": [3.0, 9, 8], "Age": [1.5, None, 2]})
    table.to_excel(folder / "Labels.xlsx", index=False, startrow=2, startcol=1)
    for options in ({}, {"labels": str(folder / "Labels.xlsx")}):
        assert labelled(folder, label_key="breed", **options) == {"a.png": 3, "café.png": 9, "sub/c.png": 8}
    assert ex.load_images(folder / "Labels.xlsx", label_key="Breed").metadata.Age.sum() == 3.5


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "not an .xlsx workbook"), ("a.xls", "Save it as CSV")])
def test_a_workbook_that_cannot_be_read_is_named(folder, name, message):
    (folder / name).write_text(TABLE, encoding="utf-8")
    with pytest.raises(ex.InputError, match=message):
        labelled(folder, labels=str(folder / name))


def test_a_table_that_is_not_there_is_not_taken_for_a_label(folder):
    with pytest.raises(ex.InputError, match=r"no file labels\.txt"):
        labelled(folder, labels="labels.txt")


def test_names_that_a_spreadsheet_turned_into_numbers(tmp_path):
    (write_pictures(tmp_path, "001.png", "002.png") / "labels.csv").write_text("nr,digit\n2.0,1\n1,1\n")
    assert labelled(tmp_path) == {"001.png": 1, "002.png": 1}


def test_a_name_that_fits_two_pictures_is_refused(tmp_path):
    write_pictures(tmp_path, "x/a.png", "y/a.png")
    (tmp_path / "labels.csv").write_text("file,label\na.png,cat\n")
    with pytest.raises(ex.InputError, match=r"x/a\.png or y/a\.png"):
        labelled(tmp_path)


def test_a_row_for_one_split_never_labels_a_picture_of_the_same_name_in_another(tmp_path):
    write_pictures(tmp_path, "train/a.png", "train/b.png", "test/a.png", "test/b.png")
    (tmp_path / "labels.csv").write_text("file,label\ntrain/a.png,cat\ntrain/b.png,dog\ntest/b.png,ship\n")
    assert labelled(tmp_path) == {"b.png": 8}
    assert labelled(tmp_path, split="train") == {"a.png": 3, "b.png": 5}


def test_a_table_beside_parquet_is_said_to_be_unused(folder):
    assert "not used" in ex.load_images(ASSETS / "images" / "cifar10-sample", labels=folder / "table.csv").warnings[0]


def test_rows_and_pictures_that_do_not_pair_are_named_and_the_rest_stay_aligned(folder):
    (folder / "Labels.csv").write_text(TABLE.replace("a.png", "gone.png"), encoding="utf-8")
    for source in (folder, folder / "Labels.csv"):
        assert labelled(source) == {"café.png": 9, "sub/c.png": 8}
    absent, unlisted = ex.load_images(folder).warnings
    assert "gone.png" in absent
    assert "a.png" in unlisted


@pytest.mark.parametrize("base", [".", "photos"], ids=["its contents", "the folder"])
def test_a_zip_reads_as_its_folder_and_the_mapping_is_shown(tmp_path, base):
    folder = write_pictures(tmp_path / "photos", "Truck/b.PNG", "cat/кот.png")
    archive = shutil.make_archive(tmp_path / "set", "zip", folder if base == "." else tmp_path, base)
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/photos/._b.PNG", "clutter")
    assert labelled(archive) == {"Truck/b.PNG": 9, "cat/кот.png": 3}
    assert torch.equal(ex.load_images(archive).images, BYTES_AS_PIXELS[:2])
    assert "Truck → 9 (truck), cat → 3 (cat)" in repr(ex.load_images(archive, model="cifar10-standard"))


def test_a_zip_writes_nothing_outside_its_scratch_folder(tmp_path):
    picture = (write_pictures(tmp_path, "a.png") / "a.png").read_bytes()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr(f"../../../../../..{tmp_path}/escaped.png", picture)
    assert len(ex.load_images(tmp_path / "a.zip")) == 1
    assert not (tmp_path / "escaped.png").exists()


def test_a_cut_off_or_empty_zip_is_named(folder):
    archive = folder.with_suffix(".zip")
    shutil.make_archive(folder, "zip", folder)
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(ex.InputError, match=r"photos\.zip is not a zip file, or it is cut off"):
        ex.load_images(archive)
    zipfile.ZipFile(archive, "w").close()
    with pytest.raises(ex.InputError, match=r"photos\.zip holds no pictures"):
        ex.load_images(archive)
