"""Captures of plain reads, and what a replay would do with them."""

import json

from redact import Request
from tests.support.records import captured
from tests.support.sidecar import mirror

OK = {"ok": True}


def gets(*targets):
    return [captured(Request("GET", target, [("Host", "shop.test")]), OK) for target in targets]


def orders(count):
    return gets(*(f"/orders/{100 + number}" for number in range(count)))


def dry_run(*arguments, **options):
    result = mirror("replay", *arguments, "--dry-run", "--format", "json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def targets(listed):
    return [each["target"] for each in listed["requests"]]
