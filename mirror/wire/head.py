"""Parses a message's head. Requests get no leniency; replies get what nginx gives them."""

import re
from dataclasses import dataclass

from mirror.wire.fields import BLOCK, TOKEN, without

CHUNKED = -1
UNTIL_CLOSE = -2

REQUEST_LINE = re.compile(rb"(" + TOKEN + rb") ([!-~\x80-\xff]++) HTTP/1\.([01])")
_REQUEST = re.compile(REQUEST_LINE.pattern + rb"(" + BLOCK + rb")")
_REPLY = re.compile(rb"HTTP/1\.([01]) ++(([1-9][0-9][0-9])(?:[ \t][^\r\n\0]*+)?)((?:\r\n[^\0- :\x7f]++:[^\r\n\0]*+)*+)")
_FRAMING = re.compile(
    rb"\r\n(?i:(host|content-length|transfer-encoding|connection|keep-alive|proxy-connection|te|upgrade"
    rb"|authorization(?=:[ \t]*+(?:ntlm|negotiate) ))):([^\r]*+)"
)
_ABSOLUTE = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*+://")
_BAD_HOST = re.compile(rb"[\0- /\\]")
_HTTP2 = re.compile(rb"(?i)\b(?:h2c?|http/2)\b")
# `Connection` may name more fields to remove, but not those that frame the message or say where it came from.
_PROTECTED = re.compile(rb"host|content-length|transfer-encoding|te|forwarded|x-real-ip|x-forwarded-.*")
_KEEP_ALIVE, _ONLY_KEEP_ALIVE = b"\r\nConnection: keep-alive", {b"connection": [b"keep-alive"]}  # the usual line
_BLANK = b" \t"


class ProtocolError(Exception):
    """Bytes that are not acceptable HTTP. The message is fixed text, never a quotation."""

    def __init__(self, problem: str, status: int = 400) -> None:
        super().__init__(problem)
        self.status = status


@dataclass(slots=True)
class RequestHead:
    method: bytes
    target: bytes
    http11: bool
    fields: bytes  # without hop-by-hop fields, but with the one that frames the body
    length: int = 0  # or CHUNKED
    keep_alive: bool = True
    has_host: bool = False
    upgrade: bytes = b""  # the protocols offered, if the offer can be passed on
    binds_connection: bool = False  # NTLM and Negotiate log in the connection, not the request


@dataclass(slots=True)
class ReplyHead:
    status: int
    line: bytes  # the status line after the version
    fields: bytes
    length: int = 0  # or CHUNKED, or UNTIL_CLOSE
    keep_alive: bool = True


def parse_request(head: bytes) -> RequestHead:
    """Parse a head that lacks its final blank line."""
    match = _REQUEST.fullmatch(head)
    if match is None:
        raise ProtocolError("malformed request line or header")
    method, target, minor, fields = match.groups()
    if method == b"CONNECT":
        raise ProtocolError("CONNECT is not relayed", 405)
    if target[0] != 0x2F and not (_ABSOLUTE.match(target) or (target == b"*" and method == b"OPTIONS")):
        raise ProtocolError("malformed request target")
    request = RequestHead(method, target, minor == b"1", fields)
    found = _framing(fields)
    if (host := found.pop(b"host", None)) is not None:
        if len(host) > 1 or _BAD_HOST.search(host[0]):
            raise ProtocolError("doubled or malformed Host")
        request.has_host = True
    elif request.http11:
        raise ProtocolError("no Host")
    request.keep_alive = request.http11
    if found == _ONLY_KEEP_ALIVE and (rest := _without_keep_alive(fields)) is not None:
        request.fields, request.keep_alive = rest, True
    elif found:
        _frame_request(request, found)
    return request


def _frame_request(request: RequestHead, found: dict[bytes, list[bytes]]) -> None:
    lengths, codings = found.pop(b"content-length", None), found.pop(b"transfer-encoding", None)
    if codings:
        if lengths or not request.http11 or len(codings) > 1 or codings[0].lower() != b"chunked":
            raise ProtocolError("ambiguous or unknown Transfer-Encoding")
        request.length = CHUNKED
    elif lengths:
        request.length = _length(lengths)
    request.binds_connection = found.pop(b"authorization", None) is not None
    if _words(found.get(b"te", [])) == [b"trailers"]:
        del found[b"te"]
    if not found:
        return
    options = _words(found.get(b"connection", []))
    request.keep_alive = _keeps_alive(request.http11, options)
    offer = b", ".join(found.get(b"upgrade", []))
    if b"upgrade" in options and request.http11 and not request.length and not _HTTP2.search(offer):
        request.upgrade = offer
    request.fields = without(request.fields, _hop_by_hop(found, options))


def parse_reply(head: bytes, to_head_request: bool) -> ReplyHead | None:
    """Parse a head with CRLF line ends that lacks its final blank line. None if it is malformed."""
    match = _REPLY.fullmatch(head)
    if match is None:
        return None
    minor, line, code, fields = match.groups()
    reply = ReplyHead(int(code), line, fields)
    if reply.status == 101:
        return reply
    found = _framing(fields)
    lengths, codings = found.pop(b"content-length", None), found.pop(b"transfer-encoding", None)
    found.pop(b"host", None)
    found.pop(b"authorization", None)
    if found == _ONLY_KEEP_ALIVE and (rest := _without_keep_alive(fields)) is not None:
        reply.fields = rest
    elif not found:
        reply.keep_alive = minor == b"1"
    else:
        options = _words(found.get(b"connection", []))
        reply.keep_alive = _keeps_alive(minor == b"1", options)
        # RFC 9110 15.5.22: a 426 must say what to upgrade to.
        reply.fields = without(fields, _hop_by_hop(found, options) - ({b"upgrade"} if reply.status == 426 else set()))
    _frame_reply(reply, lengths, codings)
    if reply.status < 200 or reply.status == 204:
        if reply.length not in (0, UNTIL_CLOSE):  # a body may follow, which is not the next reply
            reply.fields = without(reply.fields, (b"content-length", b"transfer-encoding"))
            reply.keep_alive = False
        reply.length = 0
    elif to_head_request or reply.status == 304:
        # A handler that answers these as it does GET sends the body late, where it would pass for the next reply.
        if reply.length and (to_head_request or reply.length != UNTIL_CLOSE):
            reply.keep_alive = False
        reply.length = 0
    elif reply.length == UNTIL_CLOSE:
        reply.keep_alive = False
    return reply


def _frame_reply(reply: ReplyHead, lengths: list[bytes] | None, codings: list[bytes] | None) -> None:
    if codings:
        words = [word for word in _words(codings) if word != b"identity"]
        if words == [b"chunked"]:
            reply.length = CHUNKED
            if lengths:  # RFC 9112 6.3
                reply.fields = without(reply.fields, (b"content-length",))
                reply.keep_alive = False
            return
        if words:
            raise ProtocolError("unknown Transfer-Encoding")
        reply.fields = without(reply.fields, (b"transfer-encoding",))
    if not lengths:
        reply.length = UNTIL_CLOSE
    elif len(lengths) == 1 and lengths[0].isdigit():
        reply.length = _length(lengths)
    else:  # the same length twice is one length
        reply.length = _length(list(set(_words(lengths))))
        reply.fields = without(reply.fields, (b"content-length",)) + b"\r\nContent-Length: %d" % reply.length


def tidy(lines: bytes) -> bytes:
    """Sloppy reply lines made regular: CRLF ends, no folding, no blank before the colon (RFC 9112 5.1, 5.2)."""
    unfolded = re.sub(rb"\n[ \t]++", b" ", lines.replace(b"\r\n", b"\n"))
    return re.sub(rb"(\n[^: \t\n]++)[ \t]++:", rb"\1:", unfolded).replace(b"\n", b"\r\n")


def _without_keep_alive(fields: bytes) -> bytes | None:
    """None if it is written in another way."""
    before, line, after = fields.partition(_KEEP_ALIVE)
    return before + after if line and after[:1] in b"\r" else None


def _framing(fields: bytes) -> dict[bytes, list[bytes]]:
    found: dict[bytes, list[bytes]] = {}
    for name, value in _FRAMING.findall(fields):
        found.setdefault(name.lower(), []).append(value.strip(_BLANK))
    return found


def _words(values: list[bytes]) -> list[bytes]:
    return [word for part in b",".join(values).lower().split(b",") if (word := part.strip(_BLANK))]


def _length(values: list[bytes]) -> int:
    if len(values) != 1 or not values[0].isdigit() or len(values[0]) > 18:
        raise ProtocolError("doubled or malformed Content-Length")
    return int(values[0])


def _keeps_alive(http11: bool, options: list[bytes]) -> bool:
    return b"close" not in options and (http11 or b"keep-alive" in options)


def _hop_by_hop(found: dict[bytes, list[bytes]], options: list[bytes]) -> set[bytes]:
    return {*found, *[option for option in options if not _PROTECTED.fullmatch(option)]}
