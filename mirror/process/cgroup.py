"""The limits of this process's control group, version 1 or 2, and how much of each is in use."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_UNLIMITED = 1 << 60  # version 1 writes a huge number for no limit


class CpuLimit(NamedTuple):
    cores: float
    meter: Path

    def used(self) -> float | None:
        """Seconds, by the whole group, if it counts them."""
        if self.meter.name == "cpu.stat":
            microseconds = _statistics(self.meter).get("usage_usec")
            return None if microseconds is None else microseconds / 1e6
        return next((nanoseconds / 1e9 for nanoseconds in _numbers(self.meter)), None)


class MemoryLimit(NamedTuple):
    size: int
    meter: Path

    def used(self) -> int:
        """Bytes, less the page cache, which the kernel takes back."""
        statistics = _statistics(self.meter.with_name("memory.stat"))
        cache = (statistics.get(f"total_{name}", statistics.get(name, 0)) for name in ("active_file", "inactive_file"))
        return sum(_numbers(self.meter)) - sum(cache)


class Group:
    def __init__(self, process: Path = Path("/proc/self")) -> None:
        self._folders = {name: list(_folders(process, name)) for name in ("cpu", "cpuacct", "memory")}

    def cpu(self) -> CpuLimit | None:
        """The tightest, of this group and those above it."""
        limits = []
        meters = {name: folder / "cpuacct.usage" for name, folder in self._folders["cpuacct"]}
        for name, folder in self._folders["cpu"]:
            if len(pair := _numbers(folder / "cpu.max")) == 2:
                limits.append(CpuLimit(pair[0] / pair[1], folder / "cpu.stat"))
            elif len(pair := _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")) == 2:
                limits.append(CpuLimit(pair[0] / pair[1], meters.get(name, folder / "cpuacct.usage")))
        return min(limits, default=None)

    def memory(self) -> MemoryLimit | None:
        files = {"max": "current", "high": "current", "limit_in_bytes": "usage_in_bytes"}
        limits = (
            MemoryLimit(size, folder / f"memory.{meter}")
            for _, folder in self._folders["memory"]
            for limit, meter in files.items()
            for size in _numbers(folder / f"memory.{limit}")
            if 0 < size < _UNLIMITED
        )
        return min(limits, default=None)


def _folders(process: Path, controller: str) -> Iterator[tuple[Path, Path]]:
    """The name and the folder of each group, from this one up to the highest that can be seen."""
    lines = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    groups = {name: Path(path) for _, names, path in lines for name in names.split(",")}
    kind, group = ("cgroup", groups[controller]) if controller in groups else ("cgroup2", groups.get(""))
    for line in _text(process / "mountinfo").splitlines():
        mount, system = (part.split(" ") for part in line.split(" - ", 1))
        if group and system[0] == kind and (kind == "cgroup2" or controller in system[2].split(",")):
            root, point = (
                Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each)) for each in mount[3:5]
            )
            names = [each for each in (group, *group.parents) if each.is_relative_to(root)] or [root]
            yield from ((name, point / name.relative_to(root)) for name in names)
            return


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    """Without `max` and -1, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _statistics(path: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in _text(path).splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}
