import pandas as pd
import pytest

import explorer as ex
from tests.known import pixels, write_pictures

SITES = pd.DataFrame({"file": ["c.png", "a.png", "b.png"], "site": ["z", "x", "y"]})


@pytest.fixture
def folder(tmp_path):
    return write_pictures(tmp_path / "photos", "0/a.png", "0/b.png", "1/c.png")


def test_a_tables_other_columns_follow_their_images(folder):
    (folder / "labels.csv").write_text("file,label,age,ward\nc,1,30.5,007\na,0,n/a,010\nb,0,41,011\n")
    images = ex.load_images(folder, metadata=SITES)
    assert images.metadata.fillna(0).to_dict("list") == {
        "age": [0, 41, 30.5],
        "ward": ["010", "011", "007"],
        "file": ["a.png", "b.png", "c.png"],
        "site": ["x", "y", "z"],
    }
    assert images[[2, 1]].metadata.age.to_dict() == {0: 30.5, 1: 41}
    assert ex.load_images(images, limit=1).metadata.site.tolist() == ["x"]


def test_metadata_pairs_by_name_or_else_by_position(folder):
    SITES.to_csv(table := folder.parent / "sites.csv")
    for metadata in (
        SITES,
        SITES.set_index("file"),
        table,
        {"site": ["x", "y", "z"]},
        pd.Series(list("xyz"), [7, 3, 5], name="site"),
    ):
        assert ex.load_images(folder, metadata=metadata).metadata.site.tolist() == ["x", "y", "z"]
        assert ex.load_images(folder, metadata=metadata, limit=2).metadata.site.tolist() == ["x", "z"]
    assert ex.load_images(pixels(3), metadata={"id": [2, 0, 1]}).metadata.id.tolist() == [2, 0, 1]
    assert ex.load_images(folder, metadata={"group": ["b", "a", "b"]}).metadata.group.tolist() == ["b", "a", "b"]
    assert ex.load_images(folder).metadata is None


def test_metadata_that_does_not_pair_is_named(folder):
    assert "0/b.png" in ex.load_images(folder, metadata=SITES[:2]).warnings[0]
    with pytest.raises(ex.InputError, match=r"c\.png is not unique"):
        ex.load_images(folder, metadata=pd.concat([SITES, SITES]))
    with pytest.raises(ex.InputError, match="2 rows of metadata for 3 images"):
        ex.load_images(folder, metadata={"site": ["x", "y"]})
