"""torchvision's real classes, pointed at small files in their published layouts on a loopback server."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import scipy.io
import torch
from torchvision import datasets

import explorer as ex
from explorer.data.public_sets import PUBLIC_SETS, _dataset, download

LABELS = [7, 0, 3]
NAMES = [f"kind {each}" for each in range(10)]


def pictures(side, channels=3):
    return np.random.default_rng(0).integers(0, 256, (3, channels, side, side), dtype=np.uint8)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves a file, and gives its address and checksum."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def serve(name, content):
        (tmp_path / name).write_bytes(content)
        return f"http://127.0.0.1:{server.server_port}/{name}", md5(content)

    yield serve
    server.shutdown()
    server.server_close()


def md5(content):
    return hashlib.md5(content).hexdigest()


def publish_tar(publish, patch, kind, files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{kind.base_folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    url, checksum = publish(kind.filename, packed.getvalue())
    patch(kind, "url", url)
    patch(kind, "tgz_md5", checksum)
    for listing in ("train_list", "test_list"):
        patch(kind, listing, [[name, md5(files[name])] for name, _ in getattr(kind, listing)])


def cifar(kind, publish, patch):
    batch = pickle.dumps(
        {"data": pictures(32).reshape(3, -1), "labels" if kind is datasets.CIFAR10 else "fine_labels": LABELS}
    )
    meta = pickle.dumps({kind.meta["key"]: NAMES})
    patch(kind, "meta", kind.meta | {"md5": md5(meta)})
    publish_tar(
        publish,
        patch,
        kind,
        {name: batch for name, _ in kind.train_list + kind.test_list} | {kind.meta["filename"]: meta},
    )
    return pictures(32)


def stl10(kind, publish, patch):
    parts = {"X.bin": pictures(96).transpose(0, 1, 3, 2).tobytes(), "y.bin": bytes(each + 1 for each in LABELS)}
    files = {name: parts[name[-5:]] for name, _ in kind.train_list + kind.test_list}
    publish_tar(publish, patch, kind, files | {"class_names.txt": "\n".join(NAMES).encode()})
    return pictures(96)


def mnist(kind, publish, patch):
    images = struct.pack(">4i", 2051, 3, 28, 28) + pictures(28, 1).tobytes()
    labels = struct.pack(">2i", 2049, 3) + bytes(LABELS)
    served = {name: publish(name, gzip.compress(images if "images" in name else labels)) for name, _ in kind.resources}
    patch(kind, "resources", [(name, checksum) for name, (_, checksum) in served.items()])
    patch(kind, "mirrors", [next(iter(served.values()))[0].rpartition("/")[0] + "/"])
    return pictures(28, 1)


def svhn(kind, publish, patch):
    scipy.io.savemat(file := io.BytesIO(), {"X": pictures(32).transpose(2, 3, 1, 0), "y": [[7], [10], [3]]})
    url, checksum = publish("digits.mat", file.getvalue())
    patch(kind, "split_list", {"test": [url, "test.mat", checksum]})
    return pictures(32)


@pytest.mark.parametrize(
    ("name", "layout"), [("cifar10", cifar), ("cifar100", cifar), ("stl10", stl10), ("mnist", mnist), ("svhn", svhn)]
)
def test_a_set_is_downloaded_once_and_read_right(name, layout, publish, monkeypatch, tmp_path):
    expected = layout(getattr(datasets, PUBLIC_SETS[name].kind), publish, monkeypatch.setattr)
    assert all(0 <= each.fraction < 1 for each in download(name))
    for served in (each for each in tmp_path.iterdir() if each.is_file()):
        served.unlink()
    _dataset.cache_clear()
    images = ex.load_images(name.upper(), limit=2)
    assert torch.equal(images.images, torch.from_numpy(expected[:2]) / 255)
    assert images.labels.tolist() == LABELS[:2]
    assert images.classes[7] == ("7" if name in ("mnist", "svhn") else "kind 7")


def test_torchvisions_own_mnist_keeps_its_labels(publish, monkeypatch, tmp_path):
    mnist(datasets.MNIST, publish, monkeypatch.setattr)
    digits = datasets.MNIST(tmp_path / "mine", download=True)
    assert ex.load_images(digits, model="mnist-standard").labels.tolist() == LABELS


def test_a_download_that_fails_says_what_it_needs(publish, monkeypatch):
    monkeypatch.setattr(datasets.CIFAR10, "url", publish("other", b"")[0] + "-gone")
    for attempt in (lambda: ex.load_images("cifar10"), lambda: list(download("cifar10"))):
        with pytest.raises(ex.InputError, match=r"needs a network.*cifar10-sample"):
            attempt()
