"""Released captures, manifests and reports open whole, and their findings keep their ids."""

import gzip
import json
import subprocess
from decimal import Decimal
from importlib import resources
from pathlib import Path

import jsonschema
import msgspec
import pytest

from mirror import records
from mirror.capture.manifest import Manifest
from tests.released.shop import Shop, serving
from tests.support.sidecar import counts, mirror, mirror_json, without_context

RECORD_COUNTS = {
    "live": 12,
    "compressed": 12,
    "shards": 12,
    "imported": 2,
    "format1/live": 6,
    "format1/shards": 5,
    "format1/imported": 2,
}
FORMAT1_COUNTS = {"matched": 3, "changed": 1, "failed": 1, "skipped.write": 1}
FORMAT1_FINDING_IDS = ["f_08675fae9c43", "f_608f5b3b4379"]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def stored_records(folder):
    """Reads the records without any of our code."""
    segments = [path.read_bytes() for path in Path(folder).glob("*.jsonl")]
    segments += [gzip.decompress(path.read_bytes()) for path in Path(folder).glob("*.jsonl.gz")]
    return [json.loads(line) for segment in segments for line in segment.splitlines()]


def as_json(struct):
    return json.loads(json.dumps(msgspec.to_builtins(struct, builtin_types=[Decimal]), default=float))


def validator(package, name):
    return jsonschema.Draft202012Validator(json.loads(resources.files(package).joinpath(name).read_text()))


def identities(report):
    """Returns what identifies each finding, without any wording."""
    fields = ("kind", "place", "transition", "routes", "count")
    return {finding["id"]: [finding[field] for field in fields] for finding in report["findings"]}


@pytest.mark.parametrize(("folder", "count"), RECORD_COUNTS.items())
def test_every_field_of_every_record_survives_reading(folder, count):
    stored = {record["id"]: record for record in stored_records(folder)}
    assert len(stored) == count
    assert {record.id: as_json(record) for record in records.read(folder, warn=pytest.fail)} == stored


@pytest.mark.parametrize("folder", RECORD_COUNTS)
def test_records_meet_today_s_schema(folder):
    record_validator = validator("mirror.capture", "record.schema.json")
    for record in stored_records(folder):
        record_validator.validate(record)
        assert record.keys() <= record_validator.schema["properties"].keys()


@pytest.mark.parametrize("folder", RECORD_COUNTS)
def test_every_field_of_every_manifest_survives_reading(folder):
    paths = list(Path(folder).glob("*.manifest.json"))
    assert paths
    for path in paths:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
        assert read_json(path).items() <= as_json(manifest).items()


@pytest.mark.parametrize(
    ("folder", "expected_counts", "finding_ids"),
    [
        ("live", FORMAT1_COUNTS | {"skipped.excluded": 1}, FORMAT1_FINDING_IDS),
        ("shards", FORMAT1_COUNTS, FORMAT1_FINDING_IDS),
        ("imported", {"skipped.no_candidate": 2}, []),
    ],
)
def test_the_format_1_sample_keeps_its_counts_and_finding_ids(folder, expected_counts, finding_ids):
    report = mirror_json("report", f"format1/{folder}")
    assert counts(report) == expected_counts
    assert [finding["id"] for finding in report["findings"]] == finding_ids


@pytest.mark.parametrize(
    ("folder", "saved_as"), [("live", "live"), ("compressed", "live"), ("shards", "shards"), ("imported", "imported")]
)
def test_a_report_has_the_release_s_counts_and_findings(folder, saved_as):
    released = read_json(f"{saved_as}.report.json")
    report = mirror_json("report", folder)
    assert counts(report) == counts(released)
    assert identities(report) == identities(released)
    assert report.keys() >= released.keys()


@pytest.mark.parametrize("name", ["live", "shards", "imported"])
def test_saved_reports_meet_today_s_schema(name):
    validator("mirror.report", "report.schema.json").validate(read_json(f"{name}.report.json"))


def replay_against(candidate):
    """Compares with the recorded replies, which works only while pseudonyms, digests and the policy's id stay."""
    with open("mirror.toml", "a") as config:
        config.write("[candidate]\nsecond_asks = 0\n")  # A recheck would wait for a second.
    with serving(candidate) as url:
        flags = ["--config", "mirror.toml", "--candidate", url, "--allow-writes", "*", "--concurrency", "1"]
        return mirror_json("replay", "live", *flags)


def test_an_unchanged_service_matches_its_recording():
    assert counts(replay_against(Shop(2))) == {"matched": 12}


def test_a_changed_service_shows_the_release_s_finding_ids():
    report = replay_against(Shop(2, is_changed=True))
    assert identities(report) == identities(read_json("live.report.json"))


def test_a_newer_format_is_refused_with_advice():
    Path("live/new.jsonl").write_text('{"v": 2, "name": "x"}\n')
    with pytest.raises(records.CaptureError, match="upgrade"):
        list(records.read("live"))
    for command in ("inspect", "export --format har", "replay --dry-run"):
        for path in ("live", "live/new.jsonl"):
            result = mirror(*command.split(), path)
            assert result.returncode == 2
            assert "upgrade" in result.stderr


@pytest.mark.long
@pytest.mark.parametrize("jq_flags", ["-S", "-s", "-cs"])
def test_a_capture_that_jq_has_rewritten_reads_the_same(jq_flags):
    [segment] = Path("format1/live").glob("*.jsonl")
    expected = mirror_json("report", segment)
    Path("again.json").write_bytes(subprocess.check_output(["jq", jq_flags, ".", segment]))
    assert without_context(mirror_json("report", "again.json")) == without_context(expected)
    assert "GET /orders/2" in mirror("replay", "again.json", "--dry-run").stdout
