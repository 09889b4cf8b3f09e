import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import explorer as ex
from tests.known import BYTES, linear, pixels, write_pictures

MULTI_HOT = [[1, 0, 0], [0, 1, 1], [0, 0, 1]]


def refused():
    return pytest.raises(ex.InputError, match="several labels for one image")


@pytest.mark.parametrize(
    "labels",
    [
        MULTI_HOT,
        torch.tensor(MULTI_HOT).float(),
        np.array(MULTI_HOT, dtype=bool),
        pd.DataFrame(MULTI_HOT),
        [[0], [1, 2], [2]],
        [[0, 2], [1, 2], [2, 3]],
        pd.Series([["cat"], ["cat", "dog"], []]),
        ["cat", "cat dog", "dog"],
    ],
)
def test_labels_in_memory(labels):
    with refused():
        ex.load_images(pixels(3), labels=labels, model=ex.load_model(linear(3), classes=["cat", "dog", "owl"]))


def test_datasets():
    pairs = TensorDataset(pixels(3), torch.tensor(MULTI_HOT))
    items = [{"image": image, "labels": label.numpy()} for image, label in pairs]
    for source in (pairs, DataLoader(pairs, 2), items):
        with refused():
            ex.load_images(source)


def test_lists_in_parquet(tmp_path):
    Image.fromarray(BYTES[0]).save(picture := io.BytesIO(), "PNG")
    table = pa.table({"image": [{"bytes": picture.getvalue()}] * 2, "labels": [[3], [0, 1]]})
    pq.write_table(table, tmp_path / "set.parquet")
    with refused():
        ex.load_images(tmp_path / "set.parquet")


@pytest.mark.parametrize(
    "table",
    [
        "file,label\na,cat\nb,cat|dog\nc,dog",
        "file,labels\na,3 7\nb,2\nc,2",
        "file,labels\na,\"['cat', 'owl']\"\nb,['dog']\nc,['dog']",
        "file,label\na,cat\na,dog\nb,dog",
        "file,cat,dog\na,1,0\nb,1,1\nc,0,0",
    ],
)
def test_tables(table, tmp_path):
    (write_pictures(tmp_path, "a.png", "b.png", "c.png") / "labels.csv").write_text(table)
    with refused():
        ex.load_images(tmp_path)


def test_one_label_of_several_words_or_in_a_list_is_one_label(tmp_path):
    table = 'file,label\na,hot dog\nb,dog\nc,"tench, Tinca tinca"'
    (write_pictures(tmp_path, "a.png", "b.png", "c.png") / "labels.csv").write_text(table)
    assert ex.load_images(tmp_path).classes == ["dog", "hot dog", "tench, Tinca tinca"]
    for labels in ([[2], [0], [1]], torch.eye(3)[[2, 0, 1]]):
        assert ex.load_images(pixels(3), labels=labels).labels.tolist() == [2, 0, 1]
