"""Who may see traffic."""

import base64
import hmac
import ipaddress

from aiohttp import web

from mirror.admin.state import State

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="mirror: any name, and the token as the password", charset="UTF-8"'}


def check(request: web.Request, state: State) -> None:
    """By the listener's address and not the peer's: a mesh's own proxy passes strangers on from loopback."""
    assert state.settings.admin.listen
    if state.token:
        if not hmac.compare_digest(_offered(request.headers.get("Authorization", "")), state.token.encode()):
            raise web.HTTPUnauthorized(headers=_CHALLENGE, text="send the header `Authorization: Bearer TOKEN`\n")
    elif not state.settings.admin.listen.is_local:
        raise web.HTTPForbidden(text="off loopback, this needs a token; set admin.token_file\n")
    elif not (state.settings.admin.listen.path or _names_this_machine(request.headers.get("Host", "localhost"))):
        raise web.HTTPForbidden(text="use localhost or an IP address, or set admin.token_file\n")


def _offered(header: str) -> bytes:
    scheme, _, value = header.partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
        return value.strip().encode() if scheme.lower() == "bearer" else b""
    except ValueError:
        return b""


def _names_this_machine(host: str) -> bool:
    """A web page can point its own name at 127.0.0.1, and read on through the operator's browser."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return name.lower().rstrip(".").rpartition(".")[2] == "localhost"
