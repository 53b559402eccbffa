"""Reads the source files of the checkout that a diff belongs to, and finds the files that use a name."""

import os
import re
import string
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mirror.replay.code.change import is_test_or_doc_path
from mirror.replay.code.source_text import SourceText

MAX_MEBIBYTES = 32  # of all files together, which is about 800,000 lines
MAX_FILES = 20_000
_MAX_FILE_BYTES = 1 << 20  # a larger file is generated, or holds data
_MAX_FOLDER_ENTRIES = 200_000  # that are looked at, in all folders together
_MAX_MEAN_LINE = 300  # bytes; a file with longer lines is minified
# Files of these types are read, and those of any type that the diff changes.
_SOURCE_FILE = re.compile(
    r".+\.(?:py|[cm]?[jt]sx?|vue|svelte|go|java|kt|scala|groovy|rb|php|cs|rs|exs?|swift"
    r"|html|erb|twig|jinja|j2|tmpl|ejs|hbs|ya?ml)"
)
_THIRD_PARTY_FOLDERS = frozenset({"node_modules", "vendor", "site-packages", "__pycache__"})
_BUILD_FOLDERS = frozenset({"build", "dist", "target"})  # below `src`, such a name may be a package's
_NAME_BYTES = (string.ascii_letters + string.digits + "_").encode()
_KEEP_NAMES = bytes(byte if byte in _NAME_BYTES else ord(" ") for byte in range(256))


def find_root(start: Path, changed_paths: Sequence[str]) -> Path | None:
    """Returns the folder that the diff's paths are relative to: `start`, or the top of the git checkout around it."""
    top = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
    for folder in (top, start):
        if any(_is_file_within(folder, path) for path in changed_paths):
            return folder
    return None


class Repository:
    """Holds the changed files, and as many others as the limits allow, beginning with the nearest."""

    def __init__(self, root: Path, changed_paths: Sequence[str], deadline: float) -> None:
        """Reading stops at the `deadline`, which is on the monotonic clock."""
        self._root = root
        self._contents: dict[str, bytes] = {}  # by path
        self._texts: dict[str, SourceText] = {}
        self._paths_by_name: dict[bytes, list[str]] = defaultdict(list)
        bytes_left = MAX_MEBIBYTES << 20
        for path in self._source_paths(changed_paths):
            if bytes_left <= 0 or len(self._contents) >= MAX_FILES or time.monotonic() > deadline:
                break
            if path not in self._contents:
                bytes_left -= self._read(path)

    def text(self, path: str) -> SourceText | None:
        """Returns None for a file that was not read."""
        if path not in self._texts and path in self._contents:
            self._texts[path] = SourceText(path, self._contents[path].decode(errors="replace"))
        return self._texts.get(path)

    def paths_using(self, name: str) -> list[str]:
        """Returns the files that have this name as a whole word, the nearest to the diff first."""
        return self._paths_by_name.get(name.encode(), [])

    def _read(self, path: str) -> int:
        """Adds a file if it is source code, and returns how many bytes were read."""
        try:
            with (self._root / path).open("rb") as file:
                content = file.read(_MAX_FILE_BYTES + 1)
        except OSError:
            return 0
        is_minified = len(content) > _MAX_MEAN_LINE * (content.count(b"\n") + 10)
        if len(content) <= _MAX_FILE_BYTES and not is_minified and b"\0" not in content:
            self._contents[path] = content
            for name in set(content.translate(_KEEP_NAMES).split()):
                self._paths_by_name[name].append(path)
        return len(content)

    def _source_paths(self, changed_paths: Sequence[str]) -> Iterator[str]:
        """Yields the changed files, then those in and below their folders, and so on up to the root."""
        changed = [path for path in changed_paths if not is_test_or_doc_path(path)]
        yield from (path for path in changed if _is_file_within(self._root, path))
        suffixes = {os.path.splitext(path)[1] for path in changed} - {""}
        ancestors = {folder for path in changed for folder in Path(path).parents if _is_within(self._root, folder)}
        listed: set[Path] = set()
        entries_left = _MAX_FOLDER_ENTRIES
        for ancestor in sorted(ancestors, key=lambda folder: (-len(folder.parts), folder)):
            folders = [ancestor]
            for folder in folders:  # the list grows as subfolders are found
                if folder in listed:
                    continue
                listed.add(folder)
                for entry in _entries(self._root / folder):
                    entries_left -= 1
                    if entries_left < 0:
                        return
                    if entry.is_dir(follow_symlinks=False):
                        if _may_hold_source(folder / entry.name):
                            folders.append(folder / entry.name)
                    elif _SOURCE_FILE.fullmatch(entry.name) or os.path.splitext(entry.name)[1] in suffixes:
                        path = (folder / entry.name).as_posix()
                        if entry.is_file(follow_symlinks=False) and not is_test_or_doc_path(path):
                            yield path


def _may_hold_source(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _THIRD_PARTY_FOLDERS:
        return False
    is_build_output = folder.name in _BUILD_FOLDERS and "src" not in folder.parts
    return not is_build_output and not is_test_or_doc_path(f"{folder.as_posix()}/")


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _is_file_within(root: Path, path: str) -> bool:
    return _is_within(root, Path(path)) and os.path.isfile(root / path)


def _is_within(root: Path, path: Path) -> bool:
    """A pull request chooses the diff's paths, so none may lead out of the checkout, by `..` or by a link."""
    try:
        return Path(os.path.realpath(root / path)).is_relative_to(os.path.realpath(root))
    except ValueError:  # the path has a null character
        return False
