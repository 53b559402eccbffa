"""HTTP messages, raw and redacted. Targets and headers are bytes read as Latin-1."""

import builtins
import dataclasses
from base64 import b64decode
from dataclasses import dataclass
from typing import Any, Self

from msgspec import Struct

from redact.model.decoded import Decoded
from redact.model.document import Document
from redact.model.headers import Headers, header

HTTP2 = "HTTP/2"  # as a request's `protocol`, which is empty for HTTP/1


class Body(Struct, omit_defaults=True, frozen=True):
    """A redacted body: its `text`, or why it was `omitted`."""

    text: str | None = None
    charset: str | None = None  # where it was not UTF-8
    encoding: str | None = None  # the `Content-Encoding` that was undone
    base64: str | None = None
    omitted: str | None = None
    bytes: int | None = None
    digest: str | None = None  # keyed, of the decompressed body
    checksum: str | None = None  # `KIND:VALUE`, of a body that only streamed past; redaction keys the value
    message: str | None = None  # the protobuf type of which `text` is the JSON form

    def decoded(self) -> builtins.bytes:
        """Returns the uncompressed bytes. Raises ValueError for an omitted body or an unknown charset."""
        if self.text is not None:
            try:
                return self.text.encode(self.charset or "utf-8", "replace")
            except LookupError:
                raise ValueError("unknown charset") from None
        if self.base64 is None:
            raise ValueError("the body was omitted")
        return b64decode(self.base64)


class _Message:
    """Keeps a raw message's Document, so that everything that is handed the message shares one parse of its body."""

    __slots__ = ("_document", "_document_headers")

    headers: Headers
    body: bytes | Body
    decoded: Decoded | None
    _document: Document | None
    _document_headers: Headers | None  # a copy of those that the Document was last found to agree with

    @property
    def document(self) -> Document:
        """The body's views. They are empty if the body was omitted."""
        cached: Document | None = getattr(self, "_document", None)
        # A caller may have changed the message since.
        if cached and cached.raw is self.body and self._document_headers == self.headers and not self.decoded:
            return cached
        body = self.body if isinstance(self.body, bytes) else b""
        content_type, encoding = self._body_headers()
        if not (
            cached and cached.raw is body and (cached.content_type, cached.content_encoding) == (content_type, encoding)
        ):
            cached = self._document = Document(body, content_type, encoding)
        self._document_headers = None if self.decoded else self.headers[:]
        return cached

    def share_document(self, other: Self) -> bool:
        """Takes the other message's Document if it is for an equal body, and returns whether it was."""
        if self.body != other.body:
            return False
        document = other.document
        if self._body_headers() != (document.content_type, document.content_encoding):
            return False
        self.body = other.body  # type: ignore[misc]  # the subclasses have this slot
        self._document = document
        self._document_headers = None if self.decoded else self.headers[:]
        return True

    def release_document(self) -> None:
        """Frees the views. Call it on a message that is kept under a limit that counts only its bytes."""
        self._document = None

    def replace(self, **changes: Any) -> Self:
        """Returns a changed copy. It shares this message's Document if the body and its headers are the same."""
        copy: Self = dataclasses.replace(self, **changes)  # type: ignore[type-var]
        copy._document = self.document if self.body else None
        copy._document_headers = None
        return copy

    def _body_headers(self) -> tuple[str, str]:
        """Returns the body's content type and encoding."""
        if self.decoded:
            return "application/json", ""
        return header(self.headers, "content-type"), header(self.headers, "content-encoding")


@dataclass(slots=True, repr=False)
class Request(_Message):
    method: str
    target: str
    headers: Headers = ()
    body: bytes | Body = b""  # as sent, or already omitted
    trailers: Headers = ()
    decoded: Decoded | None = None
    protocol: str = ""
    is_marked_read: bool = False  # whether a schema says that its method changes nothing
    undecoded: str = ""  # why its protobuf was not decoded: `no_schema`, `malformed`, `too_large`, ...


@dataclass(slots=True, repr=False)
class Response(_Message):
    status: int
    headers: Headers = ()
    body: bytes | Body = b""
    trailers: Headers = ()
    decoded: Decoded | None = None
    undecoded: str = ""  # why its protobuf was not decoded, though there is a schema


class RedactedRequest(Struct, omit_defaults=True):
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: Body | None
    trailers: list[tuple[str, str]] = []
    protocol: str = ""
    is_marked_read: bool = False
    undecoded: str = ""


class RedactedResponse(Struct, omit_defaults=True):
    status: int
    headers: list[tuple[str, str]]
    body: Body | None
    trailers: list[tuple[str, str]] = []
    duration_ms: float | None = None


class Replacement(Struct, frozen=True, order=True):
    """Says that a value was replaced. It holds nothing of the value."""

    place: str  # with its side: `response.$.user.email`
    kind: str
    how: str  # `pseudonym`, `constant` or `drop`
    rule: str  # what fired: `name email`, `pattern card`, `echo`, ...


@dataclass(frozen=True, slots=True)
class RedactedText:
    text: str
    replacements: list[Replacement]


@dataclass(slots=True)
class RedactedExchange:
    request: RedactedRequest
    response: RedactedResponse | None
    others: list[RedactedResponse]
    replacements: list[Replacement]
