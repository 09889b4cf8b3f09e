"""With --use-xheaders the server takes the client's address from a header, so loopback can play a stranger."""

import asyncio
import urllib.request
from contextlib import suppress
from urllib.error import HTTPError

import panel as pn
import pytest

import explorer as ex
from explorer.app import catalog
from explorer.app.access import is_allowed
from tests.browser import serving
from tests.websocket import Visit

STRANGER = {"X-Real-IP": "192.0.2.7"}


def fetch(url, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
        return response.read().decode()


def document_by_websocket(url, headers):
    """The document of a session that never asked for the page."""

    async def pull():
        message = await (visit := Visit()).open(url, headers)
        socket = visit.socket
        # Tornado logs an error if the socket closes in the middle of an update.
        with suppress(TimeoutError):
            while await asyncio.wait_for(socket.read_message(), 2) is not None:
                pass
        socket.close()
        return message

    return asyncio.run(asyncio.wait_for(pull(), 60))


def test_strangers_are_refused_by_page_and_by_websocket():
    with serving("--use-xheaders") as url:
        assert "Robustness explorer" in fetch(url, {})
        assert "cifar10-sample" in document_by_websocket(url, {})
        with pytest.raises(HTTPError, match=r"403.*--share"):
            fetch(url, STRANGER)
        refused = document_by_websocket(url, STRANGER)
        assert "serves only the machine" in refused
        assert "cifar10-sample" not in refused


def test_share_lets_them_in():
    with serving("--use-xheaders", "--args", "--share") as url:
        assert "Robustness explorer" in fetch(url, STRANGER)
        assert "cifar10-sample" in document_by_websocket(url, STRANGER)


def test_only_loopback_addresses_are_local():
    assert all(is_allowed(each, []) for each in ("127.0.0.1", "::1", "::ffff:127.0.0.1"))
    assert not any(is_allowed(each, []) for each in ("192.168.1.2", "0.0.0.0", "localhost", "", None))


def test_authentication_admits_strangers_unless_it_admits_guests():
    with pn.config.set(basic_auth="password"):
        assert is_allowed("192.0.2.7", [])
        with pn.config.set(oauth_optional=True):
            assert not is_allowed("192.0.2.7", [])


def test_the_page_takes_no_paths(tmp_path):
    model = catalog.open_model("cifar10-standard", "cpu")
    for name in (
        str(model.save(tmp_path / "model.safetensors")),
        f"timm/local-dir:{tmp_path}",
        "os.path:join",
    ):
        with pytest.raises(ex.InputError, match="no model named"):
            catalog.open_model(name, "cpu")
    with pytest.raises(ex.InputError, match="no image set"):
        catalog.open_images(str(tmp_path), model)
