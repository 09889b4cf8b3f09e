"""The wheel, unpacked away from the checkout, with this environment's libraries."""

import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.browser import ROOT

QUICK_START = """
import explorer as ex
assert "installed" in ex.__file__
dashboard = ex.Dashboard()
dashboard.workspace.wait()
assert dashboard.workspace.reversal is not None
assert ex.load_result("recorded/search-mnist").architecture
"""


def test_the_wheel_holds_every_file_and_runs_by_itself(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    files = (each for name in ("explorer", "assets") for each in (ROOT / name).rglob("*") if each.is_file())
    expected = {each.relative_to(ROOT).as_posix().removeprefix("explorer/") for each in files if each.suffix != ".pyc"}
    assert [each for each in expected if not (tmp_path / "installed" / "explorer" / each).is_file()] == []
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    subprocess.run([sys.executable, "-c", QUICK_START], cwd=tmp_path, env=environment, check=True)
