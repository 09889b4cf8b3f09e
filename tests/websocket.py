"""A visitor without a browser, who speaks Bokeh's protocol: light enough for thirty beside the server."""

import json
from urllib.parse import urlsplit

from bokeh.util.token import generate_jwt_token, generate_session_id
from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect


class Visit:
    async def open(self, url, headers=None, token=None):
        """Join the token's session, or start one without ever asking for the page, and return its document as text."""
        origin = {"Origin": f"http://{urlsplit(url).netloc}"}
        request = HTTPRequest(url.replace("http", "ws") + "/ws", headers=origin | (headers or {}), request_timeout=120)
        self.socket = await websocket_connect(
            request, subprotocols=["bokeh", token or generate_jwt_token(generate_session_id())]
        )
        for _ in range(3):
            if await self.socket.read_message() is None:
                raise ConnectionRefusedError("The server closed the websocket.")
        await self._send("PULL-DOC-REQ", {})
        self.document = await self.until('"doc"')
        return self.document

    async def until(self, text):
        """The next message that holds `text`; "None" once the socket is closed."""
        while text not in (message := str(await self.socket.read_message())) and message != "None":
            pass
        return message

    async def announce(self, event_name):
        event = {"type": "event", "name": event_name, "values": {"type": "map", "entries": []}}
        await self._send(
            "PATCH-DOC", {"events": [{"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": event}]}
        )

    async def set(self, label, value):
        """Move the control that has this label."""
        model = {"id": next(_labelled(json.loads(self.document), label))}
        await self._send(
            "PATCH-DOC", {"events": [{"kind": "ModelChanged", "model": model, "attr": "value", "new": value}]}
        )

    async def _send(self, kind, content):
        for part in ({"msgid": "1", "msgtype": kind}, {}, content):
            await self.socket.write_message(json.dumps(part))


def _labelled(node, label):
    if isinstance(node, dict) and "id" in node and node.get("attributes", {}).get("label") == label:
        yield node["id"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _labelled(child, label)
