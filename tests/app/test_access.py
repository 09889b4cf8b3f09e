"""Who is let in, on real servers that listen on loopback. Headers play the proxy and the stranger."""

import asyncio
import re
import urllib.request
from contextlib import suppress
from types import SimpleNamespace
from urllib.error import HTTPError

import panel as pn
import pytest
from bokeh.util.token import generate_jwt_token, generate_session_id

import explorer as ex
from explorer.app import catalog
from explorer.app.access import is_allowed
from tests.browser import ROOT, free_port, running, serving
from tests.websocket import Visit

STRANGER = {"X-Real-IP": "192.0.2.7"}
BROWSER = ["Host", "User-Agent", "Accept", "Accept-Language", "Cookie", "Origin", "Referer", "Upgrade", "Priority"]
BROWSER += ["Sec-Fetch-User", "Sec-Ch-Ua-Platform", "Sec-Websocket-Key", "Upgrade-Insecure-Requests", "Authorization"]
FORWARDING = """Forwarded X-Forwarded-For x-forwarded-proto X-Forwarded-Host X_FORWARDED_FOR X-Real-IP Via X-Client-IP
CF-Connecting-IP CF-Ray True-Client-IP Fastly-Client-IP Fly-Client-IP X-Cluster-Client-IP X-Original-Forwarded-For
X-Envoy-External-Address CloudFront-Viewer-Address X-Azure-ClientIP CDN-Loop Tailscale-User-Login X-Scheme"""


def request(address, *headers):
    return SimpleNamespace(remote_ip=address, headers=dict.fromkeys(headers, "127.0.0.1"))


def fetch(url, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
        return response.read().decode()


def document_by_websocket(url, headers, token=None):
    """The document of the token's session, or of one that never asked for the page."""

    async def pull():
        message = await (visit := Visit()).open(url, headers, token)
        socket = visit.socket
        # Tornado logs an error if the socket closes in the middle of an update.
        with suppress(TimeoutError):
            while await asyncio.wait_for(socket.read_message(), 2) is not None:
                pass
        socket.close()
        return message

    return asyncio.run(asyncio.wait_for(pull(), 60))


def token_of(page):
    return re.search(r'"token":\s*"([^"]+)"', page)[1]


@pytest.mark.parametrize("flags", [["--use-xheaders"], ["--include-headers", "Host"]], ids=["xheaders", "hidden"])
def test_strangers_and_proxies_are_refused_by_page_and_by_websocket(flags):
    with serving(*flags) as url:
        assert "Robustness explorer" in (page := fetch(url, {}))
        assert "cifar10-sample" in document_by_websocket(url, {}, token_of(page))
        for headers in (STRANGER, {"X-Forwarded-For": "127.0.0.1"}, {"Via": "1.1 proxy"}):
            with pytest.raises(HTTPError, match=r"403.*--share"):
                fetch(url, headers)
        # The token's own account of the headers counts for nothing.
        token = generate_jwt_token(generate_session_id(), extra_payload={"headers": {"Host": "localhost"}})
        refused = document_by_websocket(url, {"X-Forwarded-For": "127.0.0.1"}, token)
        assert "serves only the machine" in refused
        assert "cifar10-sample" not in refused
        with pytest.raises(ConnectionRefusedError):
            document_by_websocket(url, STRANGER, token_of(fetch(url, {})))


def test_a_forwarded_session_that_is_let_in_has_no_local_powers(tmp_path):
    (tmp_path / "app_hooks.py").write_text((ROOT / "explorer" / "app_hooks.py").read_text())
    (tmp_path / "main.py").write_text(
        "import panel as pn\n"
        "from explorer.app.visitor import current_visitor\n"
        "visitor, pane = current_visitor(), pn.pane.Str().servable()\n"
        "pn.state.onload(lambda: setattr(pane, 'object', f'is_local={visitor.is_local}'))\n"
    )

    async def is_local(headers, token=None):
        await (visit := Visit()).open(url, headers, token)
        await visit.announce("document_ready")
        answer = await visit.until("is_local=")
        visit.socket.close()
        return re.search("is_local=(True|False)", answer)[1] == "True"

    port = free_port()
    url, flags = f"http://localhost:{port}/{tmp_path.name}", ["--address", "127.0.0.1", "--port", str(port)]
    with running(["panel", "serve", str(tmp_path), *flags, "--args", "--share"], port, ROOT):
        assert asyncio.run(is_local({}, token_of(fetch(url, {}))))
        assert not asyncio.run(is_local(STRANGER))
        assert not asyncio.run(is_local({}, token_of(fetch(url, STRANGER))))
        assert not asyncio.run(is_local(STRANGER, token_of(fetch(url, {}))))


@pytest.mark.parametrize("header", FORWARDING.split())
def test_a_forwarding_header_makes_loopback_remote(header):
    assert not is_allowed(request("127.0.0.1", *BROWSER, header), [])
    assert is_allowed(request("127.0.0.1", header), ["--share"])


def test_share_lets_them_in():
    with serving("--use-xheaders", "--args", "--share") as url:
        assert "Robustness explorer" in fetch(url, STRANGER)
        assert "cifar10-sample" in document_by_websocket(url, STRANGER)


def test_only_loopback_addresses_are_local():
    assert all(is_allowed(request(each, *BROWSER), []) for each in ("127.0.0.1", "::1", "::ffff:127.0.0.1"))
    assert not any(is_allowed(request(each), []) for each in ("192.168.1.2", "0.0.0.0", "localhost", "", None))


def test_authentication_admits_strangers_unless_it_admits_guests():
    with pn.config.set(basic_auth="password"):
        assert is_allowed(request("192.0.2.7"), [])
        assert is_allowed(request("127.0.0.1", "Via"), [])
        with pn.config.set(oauth_optional=True):
            assert not is_allowed(request("192.0.2.7"), [])


def test_the_page_takes_no_paths(tmp_path):
    model = catalog.open_model("cifar10-standard")
    for name in (
        str(model.save(tmp_path / "model.safetensors")),
        f"timm/local-dir:{tmp_path}",
        "os.path:join",
    ):
        with pytest.raises(ex.InputError, match="no model named"):
            catalog.open_model(name)
    with pytest.raises(ex.InputError, match="no image set"):
        next(catalog.open_images(str(tmp_path), model))
