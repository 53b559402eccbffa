"""`s3://` URLs. They travel as paths, which keep one of the two slashes."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from mirror.config import values
from mirror.errors import UsageError


@dataclass(frozen=True, slots=True)
class Location:
    bucket: str
    key: str = ""  # of an object, or a prefix without its last slash

    def __truediv__(self, name: str) -> "Location":
        return Location(self.bucket, f"{self.key}/{name}" if self.key else name)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")


def is_stored(path: Path) -> bool:
    return path.parts[:1] in (("s3:",), ("S3:",))


def location(value: object) -> Location:
    """The message never quotes the URL, which may hold credentials."""
    path = value if isinstance(value, Path) else values.path(value)
    if not (is_stored(path) and re.fullmatch(r"[\w.-]{1,255}", "".join(path.parts[1:2]), re.ASCII)):
        raise ValueError("write it like s3://bucket/prefix; AWS_ENDPOINT_URL names a store other than Amazon's")
    return Location(path.parts[1], "/".join(path.parts[2:]))


def shown(path: Path) -> str:
    return "s3://" + "/".join(path.parts[1:]) if is_stored(path) else str(path)


def check_s3_installed() -> None:
    if importlib.util.find_spec("boto3") is None:
        raise UsageError("s3:// needs an extra: pip install 'traffic-mirror[s3]'")
