"""Who may use the server. Panel listens on every interface, so the app itself has to say no."""

import ipaddress
import re
import sys
from collections.abc import Sequence
from typing import Any

import panel as pn

REFUSAL = (
    "This dashboard serves only the machine that it runs on, and nobody through a proxy. To let others in, start it "
    "with 'explorer serve --share' or 'panel serve explorer --args --share', or set up Panel's authentication."
)
# By families, since each proxy, tunnel and CDN has its own spelling. A browser sends none of these.
_FORWARDING = re.compile(
    r"forward|prox(y|ied)|(real|client|connecting|remote|user|source|originating)-?(ip|addr|host)"
    r"|^(via|cdn-loop|front-end-https|x-(scheme|url-scheme|host|varnish|amzn-trace-id))$"
    r"|^(cf|cloudfront|fastly|fly|akamai|tailscale|ngrok|x-(original|envoy|azure|arr|amz-cf|appengine|vercel))-"
)


def is_allowed(request: Any, arguments: Sequence[str]) -> bool:
    """`arguments` are the words after `--args`."""
    return "--share" in arguments or is_direct(request) or _requires_login()


def is_direct(request: Any) -> bool:
    """Whether it comes from this machine, and was not passed on by a proxy that runs here.

    What a forwarding header says is never believed, since the client may have written it. That covers --use-xheaders,
    under which the address itself is read from one.
    """
    # A session's `headers` come from its token, which --exclude-headers thins out and a websocket's client supplies.
    # Only the request that Bokeh wraps has those that really arrived.
    names = [*request.headers, *getattr(request, "_request", request).headers]
    is_forwarded = any(_FORWARDING.search(name.lower().replace("_", "-")) for name in names)
    return _is_loopback(request.remote_ip) and not is_forwarded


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
    return request is None or is_direct(request)


def refusal() -> pn.pane.Str | None:
    """What to show in place of the app, if this session's client may not use it. Call it while the script runs."""
    request = _request()
    # Panel sets sys.argv to the words after --args while it runs a script.
    return None if request is None or is_allowed(request, sys.argv[1:]) else pn.pane.Str(REFUSAL)
