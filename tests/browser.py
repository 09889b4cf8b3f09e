"""A real server and a real browser, for the tests, the benchmarks and the README's picture."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import panel
import panel_material_ui
from playwright.sync_api import expect, sync_playwright

from explorer.plots.figure_files import BROWSERS

ROOT = Path(__file__).parents[1]
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
expect.set_options(timeout=90_000)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(module_and_arguments, port, cwd):
    """A server, with a cache and settings of its own. Afterwards its log is in the list that this gives."""
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as home:
        folders = dict.fromkeys(["XDG_CACHE_HOME", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], home)
        # Models that were downloaded before stay within reach.
        environment = {"HF_HOME": str(Path.home() / ".cache" / "huggingface")} | dict(os.environ) | folders
        command, output = [sys.executable, "-m", *module_and_arguments], []
        server = subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log, env=environment)
        try:
            _wait_for_answer(server, port)
            yield output
        finally:
            server.terminate()
            server.wait(30)
            log.seek(0)
            output.append(log.read())
            print(output[0], file=sys.stderr)


@contextmanager
def serving(*arguments, cwd=ROOT):
    """The address of `panel serve explorer`, started as a user would, on a free loopback port."""
    port = free_port()
    with running(
        ["panel", "serve", "explorer", "--address", "127.0.0.1", "--port", str(port), *arguments], port, cwd
    ) as log:
        yield f"http://localhost:{port}/explorer"
    assert "Traceback" not in log[0], f"The server logged an error:\n{log[0]}"


def _wait_for_answer(server, port):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
                connection.sendall(b"GET /favicon.ico HTTP/1.0\r\n\r\n")
                connection.recv(1)
                return
        except ConnectionError:
            time.sleep(0.2)
    raise AssertionError("The server did not start.")


@contextmanager
def browsing():
    with sync_playwright() as playwright:
        # Nothing but localhost resolves, so the page cannot lean on a CDN.
        flags = [
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
            "--no-proxy-server",
            "--disable-gpu",
        ]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


def new_page(browser, **options):
    """A projector-sized page. Its `problems` collects console errors and requests to other hosts."""
    page = browser.new_context(**{"viewport": {"width": 1280, "height": 720}, **options}).new_page()
    page.set_default_timeout(60_000)
    page.problems, page.frames_received = [], []

    def check_host(request):
        if urlsplit(request.url).scheme in ("http", "https") and urlsplit(request.url).hostname != "localhost":
            page.problems.append(f"Request to {request.url}")

    page.on("request", check_host)
    page.on("pageerror", lambda error: page.problems.append(error.stack or str(error)))
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("websocket", lambda socket: socket.on("framereceived", lambda _: page.frames_received.append(None)))
    return page


def stand_in_for_the_cdn(page):
    """In a notebook, Panel's widgets come from its CDN. This answers with the installed packages' own copies."""
    folders = {"panel-material-ui": Path(panel_material_ui.__file__).parent, "panel": Path(panel.__file__).parent}

    def answer(route):
        package, _, *rest = urlsplit(route.request.url).path.strip("/").split("/")
        file = folders[package] / "dist" / "/".join(rest).removeprefix("dist/")
        route.fulfill(path=file, headers={"Access-Control-Allow-Origin": "*"})

    page.route("https://cdn.holoviz.org/**", answer)


def settle(page):
    """Tornado logs an error if a page closes in the middle of an update, so let the slower panels finish."""
    while page.frames_received:
        page.frames_received.clear()
        page.wait_for_timeout(1500)


def rest(page, seconds=120):
    """Wait until the visitor has no job left, and the browser has taken in the last update."""
    for _ in range(2):
        # The server answers this only once it has dealt with the last click.
        page.evaluate("fetch('/favicon.ico', {cache: 'no-store'}).then(() => new Promise(requestAnimationFrame))")
        page.locator("html[data-busy=false]").wait_for(state="attached", timeout=1000 * seconds)
        page.frames_received.append(None)
        while page.frames_received:
            page.frames_received.clear()
            page.wait_for_timeout(250)


def share(page, item):
    click(page, "button", "Share")
    page.get_by_role("menuitem", name=item).click()


def copied_python(page):
    share(page, "Copy as Python")
    code = page.get_by_role("textbox", name="Text to copy").input_value()
    page.locator("dialog[open]").get_by_role("button", name="Close").click()
    return code


def see(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def choose(page, menu, option):
    page.get_by_role("combobox", name=menu).first.click()
    page.locator("li").get_by_text(option, exact=True).click()
