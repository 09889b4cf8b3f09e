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

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def serving(*arguments, cwd=ROOT):
    """The address of `panel serve explorer`, started as a user would, on a free loopback port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "panel",
        "serve",
        "explorer",
        "--address",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as cache:
        server = subprocess.Popen(
            [*command, *arguments], cwd=cwd, stdout=log, stderr=log, env=os.environ | {"XDG_CACHE_HOME": cache}
        )
        try:
            _wait_for_answer(server, port)
            yield f"http://localhost:{port}/explorer"
        finally:
            server.terminate()
            server.wait(30)
            log.seek(0)
            output = log.read()
            if "Traceback" in output:
                raise AssertionError(f"The server logged an error:\n{output}")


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
    page.problems = []

    def check_host(request):
        if urlsplit(request.url).scheme in ("http", "https") and urlsplit(request.url).hostname != "localhost":
            page.problems.append(f"Request to {request.url}")

    page.on("request", check_host)
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    return page
