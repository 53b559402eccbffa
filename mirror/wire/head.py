"""Parses a message's head. Requests are parsed strictly, and replies as leniently as nginx parses them."""

import re

from msgspec import Struct

from mirror.wire.fields import BLOCK, TOKEN, without

# These stand for the length of a body that has no `Content-Length`.
CHUNKED = -1
UNTIL_CLOSE = -2

REQUEST_LINE = re.compile(rb"(" + TOKEN + rb") ([!-~\x80-\xff]++) HTTP/1\.([01])")
_REQUEST = re.compile(REQUEST_LINE.pattern + rb"(" + BLOCK + rb")")
_REPLY = re.compile(rb"HTTP/1\.([01]) ++(([1-9][0-9][0-9])(?:[ \t][^\r\n\0]*+)?)((?:\r\n[^\0- :\x7f]++:[^\r\n\0]*+)*+)")
# The fields that frame a message, or that concern its connection.
# Each first letter is spelt in both cases, because `re` rejects such a branch without entering it.
FRAMING_NAME = (
    rb"(?:[Hh](?i:ost)|[Cc](?i:ontent-length|onnection)|[Tt](?i:ransfer-encoding|e)|[Kk](?i:eep-alive)"
    rb"|[Pp](?i:roxy-connection)|[Uu](?i:pgrade)|[Aa](?i:uthorization(?=:[ \t]*+(?:ntlm|negotiate) )))"
)
_FRAMING_FIELD = re.compile(rb"\r\n(" + FRAMING_NAME + rb"):([^\r]*+)")
_ABSOLUTE_TARGET = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*+://")
_BAD_HOST = re.compile(rb"[\0- /\\]")
_HTTP2 = re.compile(rb"(?i)\b(?:h2c?|http/2)\b")
# `Connection` may name more fields to remove, but not those that frame the message or say where it came from.
_PROTECTED_NAME = re.compile(rb"host|content-length|transfer-encoding|te|forwarded|x-real-ip|x-forwarded-.*")
_SLASH = ord("/")
_MAX_LENGTH_DIGITS = 18  # so that a length fits a 64-bit integer
_BLANK = b" \t"


class ProtocolError(Exception):
    """Raised for bytes that are not acceptable HTTP. The message is fixed text, and never quotes them."""

    def __init__(self, problem: str, status: int = 400) -> None:
        super().__init__(problem)
        self.status = status


class RequestHead(Struct, gc=False):
    """A request's line and headers, with what they say about its body and its connection."""

    method: bytes
    target: bytes
    http11: bool
    fields: bytes  # without hop-by-hop fields, but with the one that frames the body
    length: int = 0  # or CHUNKED
    keep_alive: bool = True
    has_host: bool = False
    upgrade: bytes = b""  # the protocols offered, if the offer can be passed on
    binds_connection: bool = False  # NTLM and Negotiate log in the connection, not the request


class ReplyHead(Struct, gc=False):
    """A reply's status line and headers, with what they say about its body and its connection."""

    status: int
    line: bytes  # the status line after the version
    fields: bytes
    length: int = 0  # or CHUNKED, or UNTIL_CLOSE
    keep_alive: bool = True


def parse_request(head: bytes) -> RequestHead:
    """Parses a request's head, given without its final blank line. Raises ProtocolError."""
    match = _REQUEST.fullmatch(head)
    if match is None:
        raise ProtocolError("malformed request line or header")
    method, target, minor, fields = match.groups()
    if method == b"CONNECT":
        raise ProtocolError("CONNECT is not relayed", 405)
    if target[0] != _SLASH and not (_ABSOLUTE_TARGET.match(target) or (target == b"*" and method == b"OPTIONS")):
        raise ProtocolError("malformed request target")
    request = RequestHead(method, target, minor == b"1", fields)
    framing = _find_framing_fields(fields)
    hosts = framing.pop(b"host", None)
    if hosts is not None:
        if len(hosts) > 1 or _BAD_HOST.search(hosts[0]):
            raise ProtocolError("doubled or malformed Host")
        request.has_host = True
    elif request.http11:
        raise ProtocolError("no Host")
    request.keep_alive = request.http11
    if framing:
        _frame_request(request, framing)
    return request


def _frame_request(request: RequestHead, framing: dict[bytes, list[bytes]]) -> None:
    """Sets the body's length and the connection's options, and removes the hop-by-hop fields."""
    lengths = framing.pop(b"content-length", None)
    codings = framing.pop(b"transfer-encoding", None)
    if codings:
        if lengths or not request.http11 or len(codings) > 1 or codings[0].lower() != b"chunked":
            raise ProtocolError("ambiguous or unknown Transfer-Encoding")
        request.length = CHUNKED
    elif lengths:
        request.length = _parse_length(lengths)
    request.binds_connection = framing.pop(b"authorization", None) is not None
    if _split_list(framing.get(b"te", [])) == [b"trailers"]:
        del framing[b"te"]
    if not framing:
        return
    options = _split_list(framing.get(b"connection", []))
    request.keep_alive = _keeps_alive(request.http11, options)
    offer = b", ".join(framing.get(b"upgrade", []))
    if b"upgrade" in options and request.http11 and not request.length and not _HTTP2.search(offer):
        request.upgrade = offer
    request.fields = without(request.fields, _hop_by_hop_names(framing, options))


def parse_reply(head: bytes, to_head_request: bool) -> ReplyHead | None:
    """Parses a reply's head, given with CRLF line ends and without its final blank line.

    Returns None if its lines are malformed, and raises ProtocolError if its framing is.
    """
    match = _REPLY.fullmatch(head)
    if match is None:
        return None
    minor, line, code, fields = match.groups()
    reply = ReplyHead(int(code), line, fields)
    if reply.status == 101:
        return reply
    framing = _find_framing_fields(fields)
    lengths = framing.pop(b"content-length", None)
    codings = framing.pop(b"transfer-encoding", None)
    framing.pop(b"host", None)
    framing.pop(b"authorization", None)
    if not framing:
        reply.keep_alive = minor == b"1"
    else:
        options = _split_list(framing.get(b"connection", []))
        reply.keep_alive = _keeps_alive(minor == b"1", options)
        hop_by_hop = _hop_by_hop_names(framing, options)
        if reply.status == 426:  # RFC 9110 15.5.22: it must say what to upgrade to
            hop_by_hop.discard(b"upgrade")
        reply.fields = without(fields, hop_by_hop)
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
    """Sets the body's length, and leaves at most one field that states it."""
    if codings:
        words = [word for word in _split_list(codings) if word != b"identity"]
        if set(words) == {b"chunked"}:
            reply.length = CHUNKED
            if len(words) > 1:  # an application has repeated its server's header, and clients then decode once
                reply.fields = without(reply.fields, (b"transfer-encoding",)) + b"\r\nTransfer-Encoding: chunked"
                reply.keep_alive = False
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
        reply.length = _parse_length(lengths)
    else:  # the same length twice is one length
        reply.length = _parse_length(list(set(_split_list(lengths))))
        reply.fields = without(reply.fields, (b"content-length",)) + b"\r\nContent-Length: %d" % reply.length


def normalize_lines(lines: bytes) -> bytes:
    """Normalizes a sloppy reply's lines: CRLF ends, no folding, no blank before a colon (RFC 9112 5.1, 5.2)."""
    unfolded = re.sub(rb"\n[ \t]++", b" ", lines.replace(b"\r\n", b"\n"))
    return re.sub(rb"(\n[^: \t\n]++)[ \t]++:", rb"\1:", unfolded).replace(b"\n", b"\r\n")


def _find_framing_fields(fields: bytes) -> dict[bytes, list[bytes]]:
    framing: dict[bytes, list[bytes]] = {}
    for name, value in _FRAMING_FIELD.findall(fields):
        framing.setdefault(name.lower(), []).append(value.strip(_BLANK))
    return framing


def _split_list(values: list[bytes]) -> list[bytes]:
    """Returns the lower-case members of comma-separated field values."""
    return [word for part in b",".join(values).lower().split(b",") if (word := part.strip(_BLANK))]


def _parse_length(values: list[bytes]) -> int:
    if len(values) != 1 or not values[0].isdigit() or len(values[0]) > _MAX_LENGTH_DIGITS:
        raise ProtocolError("doubled or malformed Content-Length")
    return int(values[0])


def _keeps_alive(http11: bool, options: list[bytes]) -> bool:
    return b"close" not in options and (http11 or b"keep-alive" in options)


def _hop_by_hop_names(framing: dict[bytes, list[bytes]], options: list[bytes]) -> set[bytes]:
    return {*framing, *[option for option in options if not _PROTECTED_NAME.fullmatch(option)]}
