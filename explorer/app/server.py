"""The dashboard's life inside `panel serve`."""

import argparse
import gc
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bokeh.util.token import get_session_id
from panel.io.state import set_curdoc
from tornado.web import HTTPError

from explorer.app.access import REFUSAL, is_allowed, is_direct, is_local, refusal
from explorer.app.visitor import current_visitor
from explorer.core.errors import InputError
from explorer.core.flags import IMAGE_FLAGS, MODEL_FLAGS, add_launch_flags, take

if TYPE_CHECKING:
    from explorer.app.shelf import Own


class Hooks:
    _server: ClassVar[Any] = None
    """Shared, as Bokeh makes one instance for the server's start and another for its requests."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = tuple(arguments)

    def on_server_loaded(self, server_context: Any) -> None:
        """Pay for imports and first calls now, and not while the first visitor waits."""
        Hooks._server = server_context
        _unshadow_the_users_modules()
        try:
            _launched_with(self.arguments)
        except InputError as error:
            raise SystemExit(f"explorer serve: {error}") from None
        # Walking torch's and Bokeh's objects would stall every page during each full collection.
        gc.collect()
        gc.freeze()

    def process_request(self, request: Any) -> dict[str, Any]:
        if request.headers.get("Upgrade", "").lower() != "websocket":
            if not is_allowed(request, self.arguments):
                raise HTTPError(403, reason=REFUSAL)
        # An error would leave a websocket hanging. `open_page` turns away those that start a session.
        elif not is_direct(request) and (session := self._joined_by(request)) is not None:
            # The page may have passed for local, through a proxy that marks only its websockets.
            with set_curdoc(session.document):
                current_visitor().is_local = False
            if not is_allowed(request, self.arguments):
                request.server_connection.stream.close()
        return {}

    def _joined_by(self, websocket: Any) -> Any:
        """The session that its token names, if that is open already."""
        token = websocket.headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2].strip()
        return next((each for each in self._server.sessions if token and each.id == get_session_id(token)), None)


def open_page() -> None:
    _unshadow_the_users_modules()
    # A websocket can open a session without ever asking for the page.
    if (refused := refusal()) is not None:
        refused.servable()
        return
    from explorer.app.dashboard import page_for_visitor

    own, sources = _launched_with(tuple(sys.argv[1:]))
    # The server's paths are for its own machine to see.
    page_for_visitor(replace(own, **sources) if is_local() else own).servable()


def _unshadow_the_users_modules() -> None:
    # Panel puts the package's folder first on the path, where our `models` would hide the user's.
    package = str(Path(__file__).parents[1])
    sys.path[:] = [each for each in sys.path if each != package]


@cache
def _launched_with(arguments: tuple[str, ...]) -> tuple["Own", dict[str, Any]]:
    """The model and images that the words after --args name, and the Python that opens them."""
    from explorer.app.call import Call
    from explorer.app.dashboard import Dashboard
    from explorer.app.script import source
    from explorer.data.load import load_images
    from explorer.models.load import load_model
    from explorer.results import load_result

    parser = argparse.ArgumentParser(prog="panel serve explorer --args")
    add_launch_flags(parser)
    given = vars(parser.parse_args(arguments))
    model_options, image_options = take(given, MODEL_FLAGS), take(given, IMAGE_FLAGS)
    for name, options in {"model": model_options, "images": image_options}.items():
        if options and name not in given:
            raise InputError(f"--{next(iter(options))} needs --{name}.")
    images: Any = None
    model, model_call, sources = None, None, {}
    if "model" in given:
        model = load_model(given["model"], **model_options)
        model_call = Call("load_model", given["model"], **model_options)
        sources["model_source"] = source(model_call)
    if given.get("images", "").endswith(".safetensors"):
        images = load_result(given["images"])
    elif "images" in given:
        images = load_images(given["images"], model=model, **image_options)
        sources["images_source"] = source(Call("load_images", given["images"], model=model_call, **image_options))
    workspace = Dashboard(model, images).workspace
    workspace.tasks.wait()
    return workspace.shelf.own, sources
