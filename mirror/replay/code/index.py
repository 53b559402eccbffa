"""The index, format 1: which lines each distinct request runs. It is gzipped JSON."""

import gzip
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from mirror.config.files import replace_file
from mirror.errors import UsageError
from mirror.replay.catalog.rows import Row

FORMAT = 1
MAX_MEBIBYTES = 512  # once it is decompressed


class Statement(Struct, array_like=True, gc=False):
    first: int
    last: int  # of a compound statement's header
    indent: int
    kind: str  # `code`, `import`, `def`, `class` or `text`
    scope: int  # the `def` or `class` around it, or -1
    defines: list[str] = []  # without a function's variables. An attribute's name begins with a dot
    uses: list[str] = []
    calls: list[str] = []  # of those


class Source(Struct, omit_defaults=True):
    digests: list[int] = []  # of its lines
    blob: str = ""
    statements: list[Statement] = []  # in the order of their lines; none where only the file is known to run
    strings: list[tuple[int, int]] = []  # the first and last line of each that has several
    blocks: dict[int, int] = {}  # for each line that ran. The lines of a block run in just the same requests


class Index(Struct):
    v: int
    sources: dict[str, Source]
    traces: list[str]  # sets of blocks, each as a hexadecimal number with a bit for each block
    requests: dict[int, int]  # a trace for each request's key, and for its gist
    kinds: dict[str, int]  # the most usual trace for each route, and for each route and shape

    def trace_of(self, row: Row) -> tuple[int | None, bool]:
        """And whether it is only that of a similar request."""
        for key in (row.key, row.gist):
            if key in self.requests:
                return self.requests[key], False
        return next((self.kinds[kind] for kind in _kinds(row) if kind in self.kinds), None), True


def _kinds(row: Row) -> list[str]:
    return [f"{row.route} {zlib.crc32(shape.encode()):x}" for shape in (row.shape + row.words, row.shape)] + [row.route]


class IndexBuilder:
    def __init__(self) -> None:
        self.requests = 0
        self._numbers: dict[str, dict[int, int]] = defaultdict(dict)  # of the lines, by file
        self._classes: list[int] = []  # for each line: a hash of the traces that have it
        self._traces: dict[bytes, int] = {}  # the lines' numbers, compressed
        self._requests: dict[int, int] = {}
        self._kinds: dict[str, Counter[int]] = defaultdict(Counter)

    @property
    def files(self) -> list[str]:
        return list(self._numbers)

    def add(self, row: Row, lines: Mapping[str, Iterable[int]]) -> None:
        numbers = sorted(self._number(file, line) for file, own in lines.items() for line in own)
        packed = zlib.compress(array("I", numbers), 1)
        if packed not in self._traces:
            self._traces[packed] = trace = len(self._traces)
            for number in numbers:
                self._classes[number] = hash((self._classes[number], trace))
        self._requests[row.key] = trace = self._traces[packed]
        self._requests.setdefault(row.gist, trace)
        for kind in _kinds(row):
            self._kinds[kind][trace] += 1
        self.requests += 1

    def build(self, sources: dict[str, Source]) -> Index:
        numbers: dict[int, int] = {}
        blocks = [numbers.setdefault(each, len(numbers)) for each in self._classes]
        for file, lines in self._numbers.items():
            sources.setdefault(file, Source()).blocks = {line: blocks[number] for line, number in sorted(lines.items())}
        traces = (set(map(blocks.__getitem__, array("I", zlib.decompress(packed)))) for packed in self._traces)
        kinds = {kind: counts.most_common(1)[0][0] for kind, counts in self._kinds.items()}
        masks = [f"{sum(1 << block for block in trace):x}" for trace in traces]
        return Index(FORMAT, dict(sorted(sources.items())), masks, self._requests, kinds)

    def _number(self, file: str, line: int) -> int:
        own = self._numbers[file]
        if line not in own:
            own[line] = len(self._classes)
            self._classes.append(0)
        return own[line]


class _Versioned(Struct):
    v: int


def write(path: Path, index: Index) -> None:
    try:
        replace_file(path, gzip.compress(msgspec.json.encode(index), 6, mtime=0))
    except OSError as error:
        raise UsageError(f"--out: cannot write {path}: {error.strerror}") from None


def read(path: Path) -> Index:
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            data = b"".join(file.read(1 << 20) for _ in range(MAX_MEBIBYTES))
            if file.read(1):
                raise UsageError(f"--index: {path} is over {MAX_MEBIBYTES} MiB; index fewer requests or folders")
        if (version := msgspec.json.decode(data, type=_Versioned).v) > FORMAT:
            raise UsageError(f"{path} is in format {version}, and this release reads {FORMAT}; upgrade traffic-mirror")
        return _checked(msgspec.json.decode(data, type=Index))
    except (EOFError, zlib.error, gzip.BadGzipFile, ValueError, RecursionError):
        raise UsageError(f"--index: {path} is not an index, or is damaged; `mirror index` makes one") from None
    except OSError as error:
        raise UsageError(f"--index: cannot read {path}: {error.strerror}") from None


def _checked(index: Index) -> Index:
    is_whole = all(0 <= each < len(index.traces) for each in {*index.requests.values(), *index.kinds.values()})
    blocks = sum(len(source.blocks) for source in index.sources.values())
    for source in index.sources.values():
        is_whole &= all(-1 <= each.scope < number for number, each in enumerate(source.statements))
        is_whole &= all(0 <= each < blocks for each in source.blocks.values())
    if not is_whole or any(int(each, 16) < 0 for each in index.traces):
        raise ValueError
    return index
