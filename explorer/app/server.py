"""The dashboard's life inside `panel serve`."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tornado.web import HTTPError

from explorer.app.access import REFUSAL, is_allowed, refusal


class Hooks:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = list(arguments)

    def on_server_loaded(self, server_context: Any) -> None:
        """Pay for imports and first calls now, and not while the first visitor waits."""
        from explorer.app.dashboard import Dashboard

        Dashboard().workspace.wait()
        # Walking torch's and Bokeh's objects would stall every page during each full collection.
        gc.collect()
        gc.freeze()

    def process_request(self, request: Any) -> dict[str, Any]:
        # An error would leave a websocket hanging; `open_page` turns those away.
        is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
        if not is_websocket and not is_allowed(request.remote_ip, self.arguments):
            raise HTTPError(403, reason=REFUSAL)
        return {}


def open_page() -> None:
    # Panel puts the package's folder first on the path, where our `models` would hide the user's.
    package = str(Path(__file__).parents[1])
    sys.path[:] = [each for each in sys.path if each != package]
    # A websocket can open a session without ever asking for the page.
    if (refused := refusal()) is not None:
        refused.servable()
        return
    from explorer.app.dashboard import Dashboard

    Dashboard().as_page().servable()
