"""Requests past a limit are refused before they cost memory: here, with half a gigabyte to spare."""

import io
import pickle
import struct
import sys
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import explorer as ex
from explorer.app import uploads, widgets
from explorer.app.call import Upload
from explorer.core.storage import write_stored
from tests.known import linear, pixels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


@contextmanager
def refused(message):
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    used = 1024 * int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0])
    resource.setrlimit(resource.RLIMIT_DATA, (used + 500_000_000, before[1]))
    try:
        with pytest.raises(ex.InputError, match=message):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def png_that_claims(width, height):
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">2I", width, height) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


def zip_that_claims(name, size):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"0")
        archive.infolist()[0].file_size = size
    return file.getvalue()


def upload(name, content):
    return uploads.open_images([Upload(name, content)], ex.load_model(linear(), size=224))


def test_a_picture_with_too_many_pixels(tmp_path):
    (tmp_path / "a.png").write_bytes(png_that_claims(20_000, 20_000))
    with refused(r"a\.png: it has too many pixels"):
        ex.load_images(tmp_path / "a.png")
    with refused("too many pixels"):
        upload("a.png", png_that_claims(9400, 9400))


def test_a_sliver_that_would_be_huge_once_resized():
    Image.new("L", (60_000, 1)).save(file := io.BytesIO(), "PNG")
    with refused("limit for the page"):
        upload("a.png", file.getvalue())


@pytest.mark.parametrize("name", ["a.zip", "a.npz"])
def test_an_archive_that_unpacks_too_far(name, tmp_path):
    (tmp_path / name).write_bytes(content := zip_that_claims("images.npy", 3 * 10**9))
    with refused("unpacks to 3,000,000,000 bytes"):
        ex.load_images(tmp_path / name)
    with refused(f"^{name} unpacks to"):
        upload(name, content)


def test_arrays_that_are_huge_or_grow_huge():
    with refused("limit="):
        ex.load_images(torch.zeros(1, dtype=torch.uint8).expand(10**6, 3, 224, 224))
    np.savez_compressed(file := io.BytesIO(), images=np.zeros((50_000, 1, 5, 5), np.uint8))
    with refused("limit for the page"):
        upload("a.npz", file.getvalue())
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("images.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (10**11,)})
    with refused("cut off"):
        upload("a.npz", file.getvalue())


def test_a_small_file_that_describes_a_huge_model(tmp_path):
    description, tensors = ex.load_model("cifar10-standard").stored()
    for change, message in [
        ({"blueprint": description["blueprint"] | {"width": 100_000}}, "far larger than the weights"),
        ({"spec": description["spec"] | {"size": [10**5, 10**5]}}, "at most 2048 pixels"),
    ]:
        content = write_stored(tmp_path / "a", "model", description | change, tensors).read_bytes()
        with refused(message):
            uploads.open_model(Upload("a.safetensors", content), None, "cpu")
    with refused("unpacks to"):
        uploads.open_model(Upload("a.pt", zip_that_claims("a/data/0", 3 * 10**9)), "timm/resnet18", "cpu")


def test_an_upload_never_runs_code_or_lands_outside_its_folder(tmp_path):
    class Touching:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Touching()}, checkpoint := io.BytesIO())
    np.savez(arrays := io.BytesIO(), images=np.array([Touching()]))
    for content in (checkpoint.getvalue(), pickle.dumps(Touching(), 2)):
        with refused("could run code"):
            uploads.open_model(Upload(f"../../../..{tmp_path}/ran", content), "cifar10-standard", "cpu")
    with refused("not a PyTorch checkpoint|could run code"):
        uploads.open_model(Upload("a.py:Net", f"open({str(tmp_path / 'ran')!r}, 'w')".encode()), None, "cpu")
    with refused("plain arrays"):
        upload("a.npz", arrays.getvalue())
    assert list(tmp_path.iterdir()) == []


def test_the_server_drops_an_upload_past_its_limit_whatever_the_browser_says(monkeypatch):
    monkeypatch.setattr(widgets, "UPLOAD_BYTES", 25)
    button = widgets.upload_button("Upload", (received := []).extend)

    def send(chunks):
        button._handle_msg({"status": "initializing"})
        for chunk in range(1, chunks + 1):
            part = {"name": "a", "chunk": chunk, "total_chunks": chunks, "mime_type": "", "data": b"0" * 10}
            button._handle_msg({"status": "upload_event", **part})
        button._handle_msg({"status": "finished"})
        return [each.content for each in received]

    assert (send(3), send(2)) == ([], [b"0" * 20])


@pytest.mark.parametrize(
    "request_",
    [
        lambda: ex.attack(linear(), pixels(), steps=10**12),
        lambda: ex.attack(linear(), pixels(), eot=10**9),
        lambda: ex.certify(linear(), pixels(), n=10**12),
        lambda: ex.train(pixels(), epochs=10**9),
        lambda: ex.robustify(linear(), pixels(), width=10**6),
        lambda: ex.load_model(linear(), size=10**6),
    ],
)
def test_absurd_work(request_):
    with refused("must be at most"):
        request_()
