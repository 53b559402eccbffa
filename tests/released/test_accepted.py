"""A released file of accepted changes still matches its findings, and `accept` still writes entries for them."""

import tomllib
from pathlib import Path

import pytest

from tests.support.sidecar import mirror, mirror_json


def entries(path):
    return tomllib.loads(Path(path).read_text())["accepted"]


@pytest.mark.parametrize("capture", ["live", "shards"])
def test_the_accepted_file_matches_every_finding(capture):
    report = mirror_json("report", capture, "--accepted", "accepted.toml")
    reasons = {finding["id"]: finding["accepted"]["reason"] for finding in report["findings"]}
    assert reasons == {entry["id"]: "It is intended" for entry in entries("accepted.toml")}
    assert report["subtotals"]["accepted"] == 2
    assert report["unused"] == []


@pytest.mark.parametrize("source", ["live", "live.report.json"])
def test_accept_writes_the_same_entries_from_a_released_capture_or_report(source):
    released = entries("accepted.toml")
    finding_ids = [entry["id"] for entry in released]
    result = mirror("accept", *finding_ids, "--from", source, "--reason", "It is intended", "--accepted", "new.toml")
    assert result.returncode == 0, result.stderr
    narrowing = ("at", "old", "new")
    written = [{key: entry[key] for key in entry if key not in narrowing} for entry in entries("new.toml")]
    assert written == released
    assert mirror_json("report", "live", "--accepted", "new.toml")["subtotals"]["accepted"] == 2
