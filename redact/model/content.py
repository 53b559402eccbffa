"""Undoes and redoes a body's compression and charset."""

import codecs
import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_DECODED = 16 * 1024 * 1024  # bytes; JSON compresses about tenfold
_MAX_CODINGS = 4
_MAX_MEMBERS = 1000  # of a gzip or zstd stream

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE)
_CHARSET = re.compile(r"""(?i);\s*charset\s*=\s*["']?([\w.:-]{1,40})""")
_USUAL_CHARSETS = ("; charset=utf-8", "; charset=UTF-8", ";charset=utf-8", ";charset=UTF-8")
_CHARSET_IN_MARKUP = re.compile(
    rb"""(?i)<\?xml[^>]*?encoding=["']([\w.:-]{1,40})|<meta[^>]*?charset=["']?([\w.:-]{1,40})"""
)
# Text has none of these. Protocol buffers do, and are often valid UTF-8.
_CONTROL = re.compile("[\0-\x06\x0e-\x19]")
FILE_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)|(?P<wav>RIFF....WAVE)"
    rb"|(?P<bmp>BM....\0)|(?P<tiff>II\*\0|MM\0\*)|(?P<pdf>%PDF-)|(?P<gzip>\x1f\x8b)|(?P<zip>PK[\3\5])",
    re.DOTALL,
)
# Python knows these as text encodings, but no sender means them, and some take quadratic time.
_NOT_CHARSETS = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined", "charmap"})


class Unreadable(Exception):
    """A body cannot be read. The message is the reason that a record gives for omitting it."""


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].partition(",")[0].strip().lower()


def codings(content_encoding: str) -> list[str]:
    names = (part.strip() for part in content_encoding.lower().split(","))
    return [name for name in names if name not in ("", "identity")]


def decompress(data: bytes, content_encoding: str) -> bytes:
    if not content_encoding:
        return data
    names = codings(content_encoding)
    if len(names) > _MAX_CODINGS or not _DECOMPRESS.keys() >= set(names):
        raise Unreadable("unknown_encoding")
    try:
        for name in reversed(names):
            data = _DECOMPRESS[name](data)
    except (zlib.error, brotli.error, zstd.ZstdError):
        raise Unreadable("broken_encoding") from None
    return data


def compress(data: bytes, content_encoding: str) -> bytes:
    for name in codings(content_encoding):
        if name not in _COMPRESS:
            raise Unreadable("unknown_encoding")
        data = _COMPRESS[name](data)
    return data


def is_binary_format(data: bytes) -> bool:
    """Whether the data begins like an image, a sound, an archive or a PDF, which may be all ASCII."""
    return FILE_SIGNATURE.match(data) is not None


def decode(data: bytes, content_type: str) -> tuple[str, str]:
    """Returns the text, and the charset that encodes it to the same bytes. So a byte-order mark stays in the text."""
    # `detect_encoding` gives these three names only for data that starts with a byte-order mark.
    charset: str = json.detect_encoding(data) if data.startswith(_BYTE_ORDER_MARKS) else ""
    if charset not in ("utf-8-sig", "utf-16", "utf-32"):
        charset = declared_charset(data, content_type)
    charset = charset.removesuffix("-sig")
    if charset in ("utf-16", "utf-32"):  # Python would write these in the machine's byte order
        charset += "-be" if data.startswith((b"\0", codecs.BOM_UTF16_BE)) else "-le"
    try:
        text = data.decode(charset)
    except (UnicodeError, LookupError):
        raise Unreadable("binary" if b"\0" in data or "charset" not in content_type else "broken_charset") from None
    if _CONTROL.search(text, 0, 128) or "\0" in text:
        raise Unreadable("binary")
    return text, charset


def declared_charset(data: bytes, content_type: str) -> str:
    """Returns Python's name for the charset that the header or the markup declares. The default is UTF-8."""
    if content_type.endswith(_USUAL_CHARSETS) and content_type.count(";") == 1:
        return "utf-8"
    if match := _CHARSET.search(content_type):
        label = match[1]
    elif data[:1] == b"<" and (inside := _CHARSET_IN_MARKUP.search(data, 0, 1024)):
        label = (inside[1] or inside[2]).decode().lower().replace("utf-16", "utf-8")  # it was just read as ASCII
    else:
        return "utf-8"
    try:
        name = codecs.lookup(label).name
    except LookupError:
        return "utf-8"
    return "utf-8" if name in _NOT_CHARSETS or name in ("ascii", "utf-8-sig") else name


def _decompress_members(data: bytes, new_stream: Callable[[], Any]) -> bytes:
    """Decompresses a stream of several members, as `cat a.gz b.gz` makes, within the size limit."""
    output = b""
    for _ in range(_MAX_MEMBERS):
        stream = new_stream()
        member: bytes = stream.decompress(data, MAX_DECODED + 1 - len(output))
        output += member
        if len(output) > MAX_DECODED:
            raise Unreadable("too_large")
        if not stream.eof:
            break
        data = stream.unused_data
        if not data.strip(b"\0"):
            return output
    raise Unreadable("broken_encoding")


def _inflate(data: bytes) -> bytes:
    # RFC 9110 8.4.1.2: some senders leave out the zlib wrapper.
    has_wrapper = data[:1] and data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
    return _decompress_members(data, lambda: zlib.decompressobj(15 if has_wrapper else -15))


def _gunzip(data: bytes) -> bytes:
    return _decompress_members(data, lambda: zlib.decompressobj(31))


def _unbrotli(data: bytes) -> bytes:
    stream = brotli.Decompressor()
    output: bytes = stream.process(data, output_buffer_limit=MAX_DECODED + 1)
    if len(output) > MAX_DECODED:
        raise Unreadable("too_large")
    if not stream.is_finished():
        raise Unreadable("broken_encoding")
    return output


def _gzip(data: bytes) -> bytes:
    return gzip.compress(data, 6, mtime=0)


_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _inflate,
    "br": _unbrotli,
    "zstd": lambda data: _decompress_members(data, zstd.ZstdDecompressor),
}
_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=4),
    "zstd": zstd.compress,
}
