"""The admin port. It only reads the supervisor's state and asks the judge, so no request can keep a probe waiting."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Mapping

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from mirror.admin import access, metrics, spans
from mirror.admin.line import NoRuling
from mirror.admin.orders import GATE, PAGE, Gate
from mirror.admin.state import State

_MAX_CONNECTIONS = 256  # past these the oldest is closed, so that a probe always gets in
_MAX_BODY = 64 * 1024
_BODY_WAIT, _METRICS_WAIT, _GATE_WAIT, _REPORT_WAIT = 1.0, 3.0, 8.0, 30.0  # seconds; controllers give up after 10
_STALE = 30.0  # seconds after which the metrics no longer repeat the last ruling
_MAX_NAME = 600
_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "markdown": "text/markdown",
    "junit": "application/xml",
    "html": "text/html",
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


@contextlib.asynccontextmanager
async def serving(listener: socket.socket, state: State) -> AsyncIterator[None]:
    silent = logging.Logger("admin", logging.CRITICAL + 1)  # aiohttp would quote bad requests, tokens included
    runner = web.AppRunner(_Port(state).application(), access_log=None, logger=silent, shutdown_timeout=0.2)
    await runner.setup()

    def connect() -> asyncio.Protocol:
        assert runner.server
        for oldest in [each.transport for each in runner.server.connections if each.transport][:-_MAX_CONNECTIONS]:
            oldest.abort()
        return runner.server()

    server = await asyncio.get_running_loop().create_server(connect, sock=listener.dup())
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()


class _Port:
    def __init__(self, state: State) -> None:
        self._state = state
        self._last_gate: tuple[float, str, Gate] | None = None

    def application(self) -> web.Application:
        application = web.Application(client_max_size=_MAX_BODY, middlewares=[_boundary])
        shown = {"/healthz": self._health, "/readyz": self._readiness, "/metrics": self._metrics}
        for path, handler in (shown | {"/report": self._report, "/": self._page}).items():
            application.router.add_get(path, handler)
        hooks = {"": self._gate, "/flagger": self._promotion, "/flagger/rollback": self._rollback}
        for path, handler in (hooks | {"/flagger/start": self._start}).items():
            application.router.add_get(f"/gate{path}", handler)
            application.router.add_post(f"/gate{path}", handler)
        return application

    async def _health(self, _request: web.Request) -> web.Response:
        return _line(200, "ok") if self._state.is_alive else _line(503, "no serving process responds")

    async def _readiness(self, _request: web.Request) -> web.Response:
        if self._state.is_draining:
            return _line(503, "draining")
        return _line(200, "ready") if self._state.serving else _line(503, "no serving process is at work")

    async def _metrics(self, _request: web.Request) -> web.Response:
        run = self._state.for_judge.run
        with contextlib.suppress(NoRuling):
            self._last_gate = time.monotonic(), run, _decode(await self._ask(GATE, {}, _METRICS_WAIT))
        ruled, of_run, gate = self._last_gate or (0, "", None)
        body = metrics.render(self._state, gate if of_run == run and time.monotonic() - ruled < _STALE else None)
        return web.Response(body=body, headers=_HEADERS | {"Content-Type": metrics.CONTENT_TYPE})

    async def _report(self, request: web.Request) -> web.Response:
        access.check(request, self._state)
        if (wanted := request.query.get("format", "json")) not in _TYPES:
            return _line(400, f"format must be one of {', '.join(_TYPES)}")
        return await self._document(wanted, _TYPES[wanted], request)

    async def _page(self, request: web.Request) -> web.Response:
        access.check(request, self._state)
        return await self._document(PAGE, "text/html", request)

    async def _document(self, wanted: str, content_type: str, request: web.Request) -> web.Response:
        try:
            body = await self._ask(wanted, request.query, _REPORT_WAIT)
        except ValueError as error:
            return _line(400, str(error))
        except NoRuling as error:
            return _line(503, str(error))
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

    async def _gate(self, request: web.Request) -> web.Response:
        """Argo Rollouts reads no body under another status, and takes a body that is not JSON for a success."""
        canary = request.query.get("canary", "")[:_MAX_NAME]
        gate = await self._rule(request.query, self._state.canaries.start_of("", canary) if canary else None)
        return web.Response(body=msgspec.json.encode(gate) + b"\n", content_type="application/json", headers=_HEADERS)

    async def _promotion(self, request: web.Request) -> web.Response:
        """Flagger reads only the status, and shows the body of a 412."""
        gate = await self._rule_for_flagger(request)
        return _line(200 if gate.verdict == "pass" else 412, f"{gate.verdict}: {gate.why}")

    async def _rollback(self, request: web.Request) -> web.Response:
        gate = await self._rule_for_flagger(request, self._state.canaries.last_return)
        return _line(200 if gate.verdict == "fail" else 412, f"{gate.verdict}: {gate.why}")

    async def _start(self, request: web.Request) -> web.Response:
        try:
            hook = await _hook(request)
        except ValueError as error:
            return _line(412, str(error))
        self._state.canaries.start(hook.asker, hook.canary)
        return _line(200, "the evidence counts from now")

    async def _rule_for_flagger(self, request: web.Request, not_before: float = 0) -> Gate:
        try:
            hook = await _hook(request)
        except ValueError as error:
            return Gate("inconclusive", str(error))
        canaries, given = self._state.canaries, {**(hook.metadata or {}), **request.query}
        # Flagger scales a canary to nothing between two runs, and may ask whether to roll back before it says "start".
        began = (
            max(canaries.start_of(hook.asker, hook.canary, canaries.last_return), not_before) if hook.canary else None
        )
        return await self._rule(given, began)

    async def _rule(self, given: Mapping[str, str], began: float | None) -> Gate:
        try:
            return _decode(await self._ask(GATE, given, _GATE_WAIT, began))
        except (ValueError, NoRuling) as error:
            return Gate("inconclusive", str(error))

    async def _ask(self, wanted: str, given: Mapping[str, str], timeout: float, began: float | None = None) -> bytes:
        state = self._state
        if began is None:  # unless the caller says from when, it means the latest canary
            began = 0 if given.get("since") else state.canaries.latest
        since = spans.start_of(given, time.time(), state.settings.gate.window, began)
        return await state.judge.ask(wanted, since, timeout, state.unjudged, int(state.gauge("overdue")))


class _Hook(msgspec.Struct):
    name: str = ""
    namespace: str = ""
    checksum: str = ""
    metadata: dict[str, str] | None = None

    @property
    def asker(self) -> str:
        return f"{self.namespace}/{self.name}"[:_MAX_NAME]

    @property
    def canary(self) -> str:
        return self.checksum[:_MAX_NAME]


@web.middleware
async def _boundary(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (web.HTTPException, ConnectionError):
        raise
    except Exception as error:  # noqa: BLE001  the loop's handler logs it without its message
        asyncio.get_running_loop().call_exception_handler({"message": "admin", "exception": error})
        return _line(500, "an error in mirror; see its log")


async def _hook(request: web.Request) -> _Hook:
    try:
        body = await asyncio.wait_for(request.read(), _BODY_WAIT)
        return msgspec.json.decode(body.strip() or b"{}", type=_Hook)
    except (ValueError, RecursionError, TimeoutError, web.HTTPRequestEntityTooLarge, web.RequestPayloadError):
        raise ValueError("the body is not a Flagger webhook's JSON, of at most 64 KiB") from None


def _line(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=" ".join(text.splitlines()) + "\n", headers=_HEADERS)


_decode = msgspec.json.Decoder(Gate).decode
