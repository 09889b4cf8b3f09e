from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from tests.browser import CHROMIUM, browsing, click, free_port, new_page, running, see, stand_in_for_the_cdn

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs_and_every_cell_shows_something(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    for cell in (each for each in notebook.cells if each.cell_type == "code"):
        assert "execute_result" in [each.output_type for each in cell.outputs], cell.source
        assert not any("Traceback" in each.get("text", "") for each in cell.outputs), cell.source


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome on the PATH")
def test_results_and_the_dashboard_work_in_jupyterlab(tmp_path):
    cells = [
        'import explorer as ex\nex.attack("cifar10-robust", ex.load_images("cifar10-sample", limit=1))',
        'ex.load_result("recorded/certify-cifar10-smooth-0.25")',
        'ex.Dashboard("cifar10-robust")',
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(new_notebook(cells=list(map(new_code_cell, cells)), metadata=kernel), tmp_path / "a.ipynb")
    port = free_port()
    command = [
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=t",
    ]
    command += [
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with running(command, port, cwd=tmp_path), browsing() as browser:
        page = new_page(browser, viewport={"width": 1500, "height": 2000})
        stand_in_for_the_cdn(page)
        page.goto(f"http://localhost:{port}/lab/tree/a.ipynb?token=t")
        see(page, "| Idle")
        click(page, "menuitem", "Run")
        page.get_by_text("Run All Cells", exact=True).click()
        expect(page.get_by_role("img", name="Adversarial").first).to_be_visible()
        expect(page.locator(".jp-CodeCell").nth(1).locator("canvas").first).to_be_visible()
        page.get_by_role("slider").first.press("ArrowRight")
        see(page, "PGD-20, L∞ ≤ 8.5/255")
        click(page, "tab", "Failures")
        see(page, "Live: 20 images")
