"""Notes the lines that run, in any thread, from a request's arrival until `mirror index` asks for them."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, Union

from .outline import outline

PROTOCOL = 1
HEADER = "X-Mirror-Index"  # the record's id; or `START`, or `OUTLINES`
PATH = "/.well-known/mirror-index"
START, OUTLINES = "start", "outlines"

Source = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]
_Trace = Callable[[FrameType, str, Any], Any]
_LIBRARIES = {"site-packages", "dist-packages"}
_OURS = os.path.dirname(os.path.realpath(__file__)) + os.sep


class Tracer:
    def __init__(self, source: Source) -> None:
        folders = [source] if isinstance(source, (str, os.PathLike)) else source
        self._roots = [os.path.realpath(folder) for folder in folders]
        for root in self._roots:
            if not os.path.isdir(root):
                raise ValueError(f"mirror.middleware: source must name a folder, and {root} is none")
        self._home = os.path.realpath(".")
        self._request: str | None = None
        self._tracers: dict[str, _Trace | None] = {}  # by the file's name as its code has it
        self._lines: dict[str, set[int]] = {}  # by its name in the index, as are the files
        self._files: dict[str, str] = {}
        threading.settrace(self._on_call)

    def begin(self, name: str) -> None:
        for lines in list(self._lines.values()):
            lines.clear()
        self._request = name
        sys.settrace(self._on_call)

    def answer(self, name: str) -> bytes:
        request, self._request = self._request, None
        answer: dict[str, Any] = {"v": PROTOCOL, "process": os.getpid()}
        if name == request:
            answer["lines"] = {path: list(lines) for path, lines in list(self._lines.items()) if lines}
        elif name == OUTLINES:
            for module in list(sys.modules.values()):  # those that no request ran, too
                if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str) and file.endswith(".py"):
                    self._name_of(file)
            answer["outlines"] = {path: outline(file) for path, file in self._files.items()}
        return json.dumps(answer).encode()

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> _Trace | None:
        if self._request is None:
            return None
        file = frame.f_code.co_filename
        if file not in self._tracers:
            name = self._name_of(file)
            self._tracers[file] = _noting(self._lines.setdefault(name, set())) if name else None
        return self._tracers[file]

    def _name_of(self, file: str) -> str | None:
        path = os.path.realpath(file)
        if not os.path.isfile(path) or path.startswith(_OURS):
            return None
        for root in self._roots:
            if path.startswith(root + os.sep) and _LIBRARIES.isdisjoint(path[len(root) :].split(os.sep)):
                is_at_home = (root + os.sep).startswith(self._home + os.sep) and _LIBRARIES.isdisjoint(
                    root.split(os.sep)
                )
                name = os.path.relpath(path, self._home if is_at_home else os.path.dirname(root)).replace(os.sep, "/")
                self._files[name] = path
                return name
        return None


def _noting(lines: set[int]) -> _Trace:
    add = lines.add

    def on_line(frame: FrameType, event: str, _argument: Any) -> _Trace:
        if event == "line":
            add(frame.f_lineno)
        return on_line

    return on_line
