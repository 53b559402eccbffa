"""One adapter for each kind of application. Each does nothing unless MIRROR_TRACE is 1."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from .tracer import HEADER, PATH, Source, Tracer

_ENVIRON_KEY = "HTTP_" + HEADER.upper().replace("-", "_")


def wsgi(app: Any, source: Source = ".") -> Any:
    """`source` is the folder, or the folders, of the code to trace."""
    if not _is_on():
        return app
    tracer = Tracer(source)

    def traced(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if name := environ.get(_ENVIRON_KEY):
            if environ.get("PATH_INFO", "").endswith(PATH):
                body = tracer.answer(name)
                start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
                return [body]
            tracer.begin(name)
        return app(environ, start_response)  # type: ignore[no-any-return]

    return traced


def asgi(app: Any, source: Source = ".") -> Any:
    """`source` is the folder, or the folders, of the code to trace."""
    if not _is_on():
        return app
    tracer = Tracer(source)

    async def traced(scope: dict[str, Any], receive: Any, send: Callable[[Any], Awaitable[None]]) -> None:
        if scope["type"] == "http" and (name := dict(scope["headers"]).get(HEADER.lower().encode())):
            if scope["path"].endswith(PATH):
                body = tracer.answer(name.decode("latin-1"))
                headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": body})
                return
            tracer.begin(name.decode("latin-1"))
        await app(scope, receive, send)

    return traced


def aiohttp(app: Any, source: Source = ".") -> Any:
    """For an `aiohttp.web.Application` that has not started. `source` is the folder, or the folders, to trace."""
    if not _is_on():
        return app
    from aiohttp import web

    tracer = Tracer(source)

    @web.middleware
    async def traced(request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        if name := request.headers.get(HEADER):
            if request.path.endswith(PATH):
                return web.Response(body=tracer.answer(name), content_type="application/json")
            tracer.begin(name)
        return await handler(request)

    app.middlewares.insert(0, traced)
    return app


def _is_on() -> bool:
    return os.environ.get("MIRROR_TRACE") == "1"
