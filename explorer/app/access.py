"""Who may use the server. Panel listens on every interface, so the app itself has to say no."""

import ipaddress
import sys
from collections.abc import Sequence
from typing import Any

import panel as pn

REFUSAL = (
    "This dashboard serves only the machine that it runs on. To let others in, start it with "
    "'panel serve explorer --args --share', or set up Panel's authentication."
)


def is_allowed(address: str | None, arguments: Sequence[str]) -> bool:
    """`address` is the client's, and `arguments` are the words after `--args`."""
    return "--share" in arguments or _is_loopback(address) or _requires_login()


def _is_loopback(address: str | None) -> bool:
    try:
        parsed = ipaddress.ip_address(address or "")
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def _requires_login() -> bool:
    """With guests admitted, Panel's authentication keeps nobody out."""
    config = pn.config
    admits_guests = config.oauth_optional or config.oauth_guest_endpoints
    return bool(config.basic_auth or config.oauth_provider) and not admits_guests


def _request() -> Any:
    context: Any = pn.state.curdoc and pn.state.curdoc.session_context
    return context and context.request


def is_local() -> bool:
    """Whether this session's client is on the server's own machine, as a notebook's is taken to be."""
    request = _request()
    return request is None or _is_loopback(request.remote_ip)


def refusal() -> pn.pane.Str | None:
    """What to show in place of the app, if this session's client may not use it. Call it while the script runs."""
    request = _request()
    # Panel sets sys.argv to the words after --args while it runs a script.
    return None if request is None or is_allowed(request.remote_ip, sys.argv[1:]) else pn.pane.Str(REFUSAL)
