"""Reads the small text files that people write or paste, and replaces whole files."""

import codecs
import contextlib
import os
import secrets
from pathlib import Path


def read_bytes(path: Path, mebibytes: int = 4) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read((mebibytes << 20) + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > mebibytes << 20:
        raise ValueError(f"{path} is over {mebibytes} MiB; is it the right file?")
    return data


def to_text(data: bytes) -> str:
    """UTF-8, or UTF-16 as Windows tools write it, with LF line ends. Raises UnicodeError."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, mebibytes: int = 4) -> str:
    data = read_bytes(path, mebibytes)
    try:
        return to_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}, is not UTF-8; save the file as UTF-8") from None


def replace_file(path: Path, content: bytes) -> None:
    """At one stroke, and for its owner's eyes alone. Raises OSError."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():  # such as /dev/null, which must stay what it is
        path.write_bytes(content)
        return
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
