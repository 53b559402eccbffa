"""Calls a WSGI or ASGI application as a server would, without a socket."""

import asyncio
import io
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

Headers = list[tuple[str, str]]
Answer = tuple[int, Headers, bytes]
Call = Callable[..., Answer]

_FAILED: Answer = (500, [("content-type", "text/plain; charset=utf-8")], b"Internal Server Error")
_BROKE_OFF: Answer = (0, [], b"")


def wsgi(app: Any) -> Call:
    def call(method: str, target: str, headers: Headers, text: str = "") -> Answer:
        body = text.encode()
        path, _, query = target.partition("?")
        environ = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers}
        environ |= {"REQUEST_METHOD": method, "SCRIPT_NAME": "", "PATH_INFO": unquote(path, "latin-1")}
        environ |= {"QUERY_STRING": query, "SERVER_NAME": "localhost", "SERVER_PORT": "80", "REMOTE_ADDR": "127.0.0.1"}
        environ |= {"SERVER_PROTOCOL": "HTTP/1.1", "wsgi.version": (1, 0), "wsgi.url_scheme": "http"}
        environ |= {"wsgi.input": io.BytesIO(body), "wsgi.errors": sys.stderr}
        if "HTTP_CONTENT_TYPE" in environ:
            environ |= {"CONTENT_TYPE": environ.pop("HTTP_CONTENT_TYPE"), "CONTENT_LENGTH": str(len(body))}
        head: list[Any] = []
        try:
            content = b"".join(app(environ, lambda status, fields, error=None: head.extend((status, fields))))
            fields = [(name.lower(), value) for name, value in head[1]]
            return int(head[0][:3]), fields, b"" if method == "HEAD" else content
        except Exception:  # noqa: BLE001
            return _FAILED

    return call


def asgi(app: Any) -> Call:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    inbox = asyncio.Queue()
    outbox = asyncio.Queue()
    inbox.put_nowait({"type": "lifespan.startup"})
    lifespan = loop.create_task(app({"type": "lifespan"}, inbox.get, outbox.put))
    loop.run_until_complete(asyncio.wait([lifespan, loop.create_task(outbox.get())], return_when="FIRST_COMPLETED"))

    def call(method: str, target: str, headers: Headers, text: str = "") -> Answer:
        assert lifespan  # the loop holds it only weakly
        path, _, query = target.partition("?")
        scope = {"type": "http", "http_version": "1.1", "method": method, "scheme": "http", "root_path": ""}
        scope |= {"path": unquote(path), "raw_path": path.encode("latin-1"), "query_string": query.encode("latin-1")}
        scope["headers"] = [(name.lower().encode(), value.encode("latin-1")) for name, value in headers]
        sent: list[dict[str, Any]] = []

        async def receive() -> dict[str, Any]:
            return {"type": "http.request", "body": text.encode(), "more_body": False}

        async def send(message: dict[str, Any]) -> None:
            sent.append(message)

        try:
            loop.run_until_complete(app(scope, receive, send))
            return _assemble_answer(sent, method)
        except Exception:  # noqa: BLE001
            return _BROKE_OFF if sent else _FAILED

    return call


def _assemble_answer(sent: list[dict[str, Any]], method: str) -> Answer:
    start, *parts = sent
    ends = [number for number, part in enumerate(parts) if not part.get("more_body")]
    fields = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in start.get("headers", [])]
    body = b"".join(part.get("body", b"") for part in parts[: ends[0] + 1])
    return int(start["status"]), fields, b"" if method == "HEAD" else body
