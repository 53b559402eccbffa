"""The default rules, which are data: see the two TOML files here."""

import hashlib
import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))


def fingerprint() -> str:
    return hashlib.sha256(repr((read("names"), read("patterns"))).encode()).hexdigest()
