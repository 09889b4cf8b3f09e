"""The wheel, unpacked away from the checkout, with this environment's libraries."""

import asyncio
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.browser import ROOT, free_port, running
from tests.websocket import Visit


def test_the_wheel_holds_every_file_and_serves_by_itself(tmp_path, monkeypatch):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    files = (each for name in ("explorer", "assets") for each in (ROOT / name).rglob("*") if each.is_file())
    expected = {each.relative_to(ROOT).as_posix().removeprefix("explorer/") for each in files if each.suffix != ".pyc"}
    assert [each for each in expected if not (tmp_path / "installed" / "explorer" / each).is_file()] == []
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))

    async def first_result(url):
        await (visit := Visit()).open(url)
        await visit.announce("document_ready")
        return await visit.until("Reverse attack, ")

    port = free_port()
    with running(["explorer", "serve", "--port", str(port)], port, cwd=tmp_path):
        shown = asyncio.run(asyncio.wait_for(first_result(f"http://localhost:{port}/explorer"), 90))
    assert "PGD-20" in shown
