"""Reads the bodies that Playwright keeps in files of their own, beside a HAR file or in its zip archive."""

import os
import posixpath
import zipfile
import zlib
from pathlib import Path

from mirror.capture import streams
from mirror.convert.entry import not_recorded
from mirror.reasons import Reason
from redact import Body

_UNREADABLE = (OSError, ValueError, KeyError, RuntimeError, EOFError, zlib.error, zipfile.BadZipFile)


class Attachments:
    """The files that the HAR file at `path` may name. `limit` is the largest body, in bytes. It must be closed."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._archive: zipfile.ZipFile | None = None
        self._folder_in_archive = ""
        self._opened_by = 0  # a process id

    def read(self, name: str) -> bytes | Body:
        """Returns a file's bytes. One that is missing, too large, hidden or outside the folder is omitted."""
        name = name.removeprefix("./")
        is_inside = not name.startswith("/") and not any(step.startswith(".") for step in name.split("/"))
        if not is_inside or str(self._path) == "-" or not self._path.is_file():
            return not_recorded()
        try:
            archive = self._open_archive()
            return self._read_member(archive, name) if archive else self._read_file(name)
        except _UNREADABLE:
            return not_recorded()

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def _open_archive(self) -> zipfile.ZipFile | None:
        """Opens it once in each process, since forked workers would move each other's position in a shared file."""
        if self._opened_by != os.getpid():
            self._opened_by = os.getpid()
            self.close()
            self._archive = zipfile.ZipFile(self._path) if zipfile.is_zipfile(self._path) else None
            if self._archive:
                self._folder_in_archive = posixpath.dirname(streams.main_member(self._archive).filename)
        return self._archive

    def _read_member(self, archive: zipfile.ZipFile, name: str) -> bytes | Body:
        member = archive.getinfo(posixpath.join(self._folder_in_archive, name))
        if member.file_size > self._limit:
            return Body(omitted=Reason.TOO_LARGE, bytes=member.file_size)
        with archive.open(member) as file:
            return file.read(member.file_size + 1)  # A member that is larger than it says fails its checksum.

    def _read_file(self, name: str) -> bytes | Body:
        folder = self._path.parent.resolve()
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder) and path.is_file()):  # A symbolic link may lead elsewhere.
            return not_recorded()
        size = path.stat().st_size
        return Body(omitted=Reason.TOO_LARGE, bytes=size) if size > self._limit else path.read_bytes()
