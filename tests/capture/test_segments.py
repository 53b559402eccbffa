import contextlib
import gzip
import io
import json
from importlib import resources

import jsonschema
import pytest

from mirror.capture import segments
from mirror.capture.lookup import COPIED, RecordLookup
from mirror.capture.manifest import Manifest
from mirror.capture.record import decode
from mirror.capture.seal import Redacted
from mirror.capture.segments import SegmentWriter
from tests.support.http import reply, request
from tests.support.records import compared
from tests.support.sidecar import counts, mirror_json
from tests.support.waiting import eventually


@pytest.mark.long
def test_records_appear_while_serving_are_private_and_fit_the_schema(serve, upstream):
    sidecar = serve(upstream(reply({"email": "a@mail.test", "n": 1}, "X-A: caf\xe9")), upstream(reply({"n": 2})))
    sidecar.ask_all([request("GET /orders/42?expand=caf\xc3\xa9"), request("POST /", body=b"\0\xff")])
    read, write = eventually(lambda: len(records := sidecar.records()) == 2 and records)
    schema = json.loads(resources.files("mirror.capture").joinpath("record.schema.json").read_text())
    for record in (read, write):
        jsonschema.validate(record, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid(read | {"response": {"status": 200}})
    assert (read["route"], read["request"]["target"]) == ("GET /orders/{id}", "/orders/42?expand=caf\xc3\xa9")
    assert ["X-A", "caf\xe9"] in read["response"]["headers"]
    assert write["request"]["body"].keys() == {"omitted", "bytes", "digest"}
    assert mirror_json("report", sidecar.capture)["counts"]["seen"] == 2
    sidecar.stop()
    assert [path.stat().st_mode & 0o777 for path in sidecar.capture.iterdir()] == [0o600, 0o600]


def test_segments_rotate_by_size(tmp_path):
    record = compared({}, {})
    writer = SegmentWriter(tmp_path, "serve", 3 * len(record.line), 60)
    assert writer.write([record] * 7) == (7, None)
    writer.close()
    assert [path.read_bytes().count(b"\n") for path in sorted(tmp_path.iterdir())] == [3, 3, 1]


@pytest.mark.long
def test_segments_rotate_by_age_and_a_closed_one_never_changes(serve, upstream):
    sidecar = serve(upstream(), config='capture.segment_age = "100ms"')
    sidecar.ask(request())
    eventually(sidecar.records)
    [first] = sidecar.capture.glob("*.jsonl")
    content = first.read_bytes()
    eventually(lambda: segments.is_closed(first))
    sidecar.ask(request())
    sidecar.stop()
    assert (len(list(sidecar.capture.glob("*.jsonl"))), first.read_bytes()) == (2, content)


@pytest.mark.parametrize("save", [bytes, gzip.compress, lambda data: data.decode().encode("utf-8-sig")])
def test_a_record_can_be_read_again_by_its_offset(tmp_path, save):
    sealed = [compared({"n": number}, {}) for number in range(3)]
    path = tmp_path / "a.jsonl"
    path.write_bytes(save(b"".join(record.line for record in sealed)))
    with contextlib.closing(RecordLookup()) as lookup, path.open("rb") as file:
        segment = lookup.add_segment(path)
        assert (segment == COPIED) == (save is not bytes)
        for (_, line, end), expected in zip(segments.scan(file, pytest.fail), sealed, strict=True):
            offset = lookup.copy(line) if segment == COPIED else end - len(line)
            assert lookup.read(segment, offset, len(line), expected.record.id) == decode(expected.line)


def test_a_store_gets_whole_lines_only(tmp_path):
    line = compared({}, {}).line
    with segments.encode_for_store(tmp_path / "a.jsonl", io.BytesIO(line * 2 + line[:50])) as encoded:
        encoded.seek(0)
        assert gzip.decompress(encoded.read()) == line * 2


@pytest.mark.long
def test_the_disk_cap_deletes_only_the_oldest_closed_segments_that_serve_wrote(serve, upstream, tmp_path):
    foreign = [tmp_path / "mine.jsonl", tmp_path / "replay-20200101T000000Z-0123456789ab-000001.jsonl"]
    for path in foreign:
        path.write_text("\n" * 100_000)
    quiet, busy = (serve(upstream(), capture=tmp_path, config='capture.disk_cap = "40KB"') for _ in range(2))
    quiet.ask(request("GET /still-open"))
    eventually(lambda: any(path.stat().st_size for path in tmp_path.glob("serve-*")))
    busy.ask_all(request(f"GET /{number}") for number in range(300))
    assert busy.report()["counts"]["seen"] == 301
    assert sum(path.stat().st_size for path in tmp_path.glob("serve-*")) <= 40_000
    for path in foreign:
        path.unlink()
    first, *rest = (record["request"]["target"] for record in busy.records())
    assert (first, rest) == ("/still-open", [f"/{number}" for number in range(300 - len(rest), 300)])
    assert counts(quiet.report())["dropped.deleted"] == 300 - len(rest)
    assert any(json.loads(path.read_text())["last_deleted"] for path in tmp_path.glob("*.manifest.json"))


@pytest.mark.long
def test_several_processes_share_a_folder(serve, upstream, tmp_path):
    sidecars = [serve(upstream(), upstream(), capture=tmp_path) for _ in range(2)]
    for sidecar in sidecars * 20:
        sidecar.ask(request())
    sidecars[0].stop()
    assert counts(sidecars[1].report()) == {"matched": 40}
    assert len({record["id"] for record in sidecars[0].records()}) == 40


def test_only_the_sealer_s_records_can_be_written(tmp_path):
    record = compared({}, {}).record
    with pytest.raises(TypeError):
        SegmentWriter(tmp_path, "serve", 1000, 60).write([record])
    with pytest.raises(TypeError):
        Redacted(record, object())
    assert list(tmp_path.iterdir()) == []


def test_a_manifest_keeps_a_day_of_minutes_and_every_count():
    manifest = Manifest(run="run", command="serve", started="")
    for minute in range(1500):
        manifest.count(60 * minute, "dropped", "overload", 2)
    assert len(manifest.minutes) == 1440
    assert sum(outcomes["dropped"]["overload"] for outcomes in manifest.minutes.values()) == 3000
