"""Reads a unified diff, as git or `diff -u` writes it."""

import codecs
import gzip
import io
import re
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from mirror.errors import UsageError

MAX_MEBIBYTES = 64
_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_TWO_NAMES = re.compile(rb"(%s|\S+) (%s)|(%s) (.+)|((?:\w/)?(.+)) ((?:\w/)?\6)" % (_QUOTED, _QUOTED, _QUOTED))
_BINARY = re.compile(rb"Binary files (.+) and (.+) differ")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")


@dataclass(slots=True)
class Hunk:
    old_start: int  # the number of its first line, even if it has none
    new_start: int
    heading: bytes
    lines: list[bytes] = field(default_factory=list)  # each with its mark
    added: set[int] = field(default_factory=set)  # the new lines' numbers

    def side(self, mark: bytes) -> list[bytes]:
        return [line[1:] for line in self.lines if line[:1] in (b" ", mark)]


@dataclass(slots=True)
class FileDiff:
    old: str | None = None  # None for a new file
    new: str | None = None  # None for a deleted one
    blob: str = ""  # the start of git's id of the old content
    is_binary: bool = False
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.new or self.old or ""


def read(path: Path) -> list[FileDiff]:
    """`-` is standard input."""
    limit = (MAX_MEBIBYTES << 20) + 1
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
            data = file.read(limit)
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit) if data[:2] == b"\x1f\x8b" else data
        if len(data) == limit:
            raise ValueError(f"it is over {MAX_MEBIBYTES} MiB; leave out generated files")
        return parse(data)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError(f"--diff: {path} is cut short or damaged") from None
    except OSError as error:
        raise UsageError(f"--diff: cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"--diff: {path}: {error}") from None


def parse(data: bytes) -> list[FileDiff]:
    """Raises ValueError, whose message quotes nothing of the diff."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = _COLOUR.sub(b"", data.removeprefix(codecs.BOM_UTF8))
    lines = [line.rstrip(b"\r") for line in data.split(b"\n" if b"\n" in data else b"\r")]
    files: list[FileDiff] = []
    at, in_header = 0, False
    while at < len(lines):
        line = lines[at]
        at += 1
        if line.startswith((b"diff --cc ", b"diff --combined ")):
            raise ValueError(f"line {at} begins a merge's combined diff; write it with `git diff BASE...HEAD`")
        if line.startswith(b"diff --git "):
            names = _TWO_NAMES.fullmatch(line[11:].rstrip())
            both = [each for each in names.group(1, 2, 3, 4, 5, 7) if each] if names else [b"", b""]
            files.append(FileDiff(*_paths(*both)))
            in_header = True
        elif line.startswith(b"--- ") and at < len(lines) and lines[at].startswith(b"+++ "):
            files += [] if in_header else [FileDiff()]
            files[-1].old, files[-1].new = _paths(line[4:], lines[at][4:])
            at, in_header = at + 1, False
        elif files and (match := _HUNK.match(line)):
            at = _read_hunk(match, lines, at, files[-1])
        elif in_header:
            _read_header(line.rstrip(), files[-1])
        elif match := _BINARY.fullmatch(line):
            files.append(FileDiff(*_paths(match[1], match[2]), is_binary=True))
    if not files and data.strip():
        raise ValueError("it is not a unified diff; write it with `git diff BASE...HEAD`")
    return files


def _read_header(line: bytes, file: FileDiff) -> None:
    if line.startswith(b"new file mode"):
        file.old = None
    elif line.startswith(b"deleted file mode"):
        file.new = None
    elif line.startswith((b"rename from ", b"copy from ")):
        file.old = _name(line.split(b" ", 2)[2])
    elif line.startswith((b"rename to ", b"copy to ")):
        file.new = _name(line.split(b" ", 2)[2])
    elif match := re.match(rb"index ([0-9a-f]{7,40})\.\.", line):
        file.blob = match[1].decode()
    elif line.startswith((b"Binary files ", b"GIT binary patch")):
        file.is_binary = True


def _read_hunk(match: re.Match[bytes], lines: list[bytes], at: int, file: FileDiff) -> int:
    old, new, start = int(match[2] or 1), int(match[4] or 1), at
    hunk = Hunk(int(match[1]) + (not old), int(match[3]) + (not new), match[5])
    while old or new:
        line = lines[at] or b" " if at < len(lines) else b" "  # editors strip blank context, at the end too
        mark = line[:1]
        old, new = old - (mark in b" -"), new - (mark in b" +")
        if mark not in b" -+\\" or min(old, new) < 0 or at > len(lines) + 2:
            raise ValueError(f"the hunk at line {start} is cut short, or was edited")
        hunk.lines += [line] * (mark != b"\\")
        at += 1
    kept = (line for line in hunk.lines if line[:1] != b"-")
    hunk.added = {number for number, line in enumerate(kept, hunk.new_start) if line[:1] == b"+"}
    file.hunks.append(hunk)
    return at


def _paths(old: bytes, new: bytes) -> tuple[str | None, str | None]:
    names = [_name(each) for each in (old, new)]
    real = [name for name in names if name != "/dev/null"]
    marks = [name[:2] for name in real if re.match(r"[abciow12]/", name)]
    has_prefixes = len(marks) == len(real) == len(set(marks))
    first, second = (None if name == "/dev/null" else name[2 * has_prefixes :] for name in names)
    return first, second


def _name(text: bytes) -> str:
    if match := re.match(_QUOTED, text):
        text = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescaped, match[0][1:-1])
    else:
        text = text.partition(b"\t")[0].rstrip()
    return text.decode(errors="replace")


def _unescaped(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if len(match[1]) == 3 else {b"t": b"\t", b"n": b"\n"}.get(match[1], match[1])
