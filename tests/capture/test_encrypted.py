import contextlib
import errno
import gzip
import io
import json
import math
import os
import random
import shutil
import subprocess
import tempfile
import time

import pytest

from mirror import records
from mirror.age.cipher import Encryptor, decrypt
from mirror.capture import encrypted, segments
from mirror.capture.retention import trim
from mirror.capture.scratch import ScratchFile
from mirror.capture.segments import SegmentWriter
from redact import Request
from tests.support.age import KeyPair
from tests.support.http import reply, request
from tests.support.records import captured
from tests.support.sidecar import counts, mirror, mirror_json
from tests.support.waiting import eventually

CI, RECOVERY, STRANGER = map(KeyPair, ("ci", "recovery", "stranger"))
PLANTED = "SKU-70413"


@pytest.fixture(scope="module")
def sealed():
    """Twelve records that fill about three chunks, since random numbers hardly compress."""
    rng = random.Random(1)
    bodies = ({"counts": [rng.randrange(10**8) for _ in range(4000)]} for _ in range(12))
    return [captured(Request("GET", f"/items/{PLANTED}?page={n}", []), body) for n, body in enumerate(bodies)]


def writer_in(folder, command="serve", size=10**9):
    return SegmentWriter(folder, command, size, math.inf, recipients=(CI.public, RECOVERY.public))


def read_ids(folder, warn=pytest.fail):
    return [record.id for record in records.read(folder, warn=warn, identities=[CI.file_in(folder.parent)])]


def ids(sealed):
    return [record.record.id for record in sealed]


def jsonl_of(folder):
    """Opens the folder's files as `age -d | gzip -d` would, and holds that all are closed segments."""
    paths = sorted(folder.iterdir())
    assert all(path.name.endswith(".jsonl.gz.age") for path in paths)
    return b"".join(gzip.decompress(b"".join(decrypt(io.BytesIO(path.read_bytes()), [CI.secret]))) for path in paths)


@pytest.mark.parametrize("command", ["serve", "import"])
@pytest.mark.parametrize("count", [1, 4, 5, 12])
def test_a_closed_segment_is_one_age_file_of_gzipped_lines(tmp_path, sealed, command, count):
    writer = writer_in(tmp_path / "capture", command)
    for record in sealed[:count]:
        assert writer.write([record]) == (1, None)
    assert writer.close() is None
    [path] = (tmp_path / "capture").iterdir()
    assert jsonl_of(path.parent) == b"".join(record.line for record in sealed[:count])
    assert (segments.count_records(path), path.stat().st_mode & 0o777) == (count, 0o600)
    assert segments.store_key(path.name).endswith(path.name)


def test_an_open_segment_has_every_record_so_far_and_none_in_clear(tmp_path, sealed):
    folder = tmp_path / "capture"
    with contextlib.closing(writer_in(folder)) as writer:
        for count, record in enumerate(sealed, 1):
            assert PLANTED.encode() in record.line
            writer.write([record])
            encrypted.finish_abandoned(folder)
            assert read_ids(folder) == ids(sealed[:count])
            assert not any(PLANTED.encode() in path.read_bytes() for path in folder.iterdir())
            assert not list(folder.glob("*.age"))
        assert len(list(records.read(*folder.iterdir(), identities=[CI.file_in(tmp_path)]))) == len(sealed)


def before_each_step(monkeypatch, action):
    """Calls `action` before every change to the disk, and in the middle of each append."""

    def wrap(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: action() or original(*args, **options))

    def append_in_halves(fd, data):
        for half in (data[: len(data) // 2], data[len(data) // 2 :]):
            action()
            os.write(fd, half)

    for owner, name in [(encrypted, "replace_file"), (os, "ftruncate"), (os, "rename"), (os, "unlink")]:
        wrap(owner, name)
    monkeypatch.setattr(encrypted, "_append", append_in_halves)


def snapshots_during(work, folder, monkeypatch, state=lambda: None):
    """Returns a copy of the folder from before each step of the work, as a crash there would leave it."""
    copies = []

    def copy():
        copies.append((shutil.copytree(folder, folder.with_name(f"{folder.name}-{len(copies)}")), state()))

    with monkeypatch.context() as patch:
        before_each_step(patch, copy)
        work()
    return copies


@pytest.mark.long
def test_a_crash_at_any_step_loses_no_written_record_and_is_repaired_without_a_key(tmp_path, sealed, monkeypatch):
    writer = writer_in(tmp_path / "capture")
    written = []

    def write_all():
        for record in sealed[:10]:
            writer.write([record])
            written.append(record)
        writer.close()

    start = writer.position
    crashes = snapshots_during(write_all, tmp_path / "capture", monkeypatch, lambda: len(written))
    assert len(crashes) > 20
    for folder, count in crashes:
        found = read_ids(folder)
        assert found in (ids(sealed[:count]), ids(sealed[: count + 1]))
        for interrupted, _ in snapshots_during(lambda f=folder: encrypted.finish_abandoned(f), folder, monkeypatch):
            assert read_ids(interrupted) == found
            assert segments.records_after(interrupted, start) == len(found)
        if found:
            for draft in folder.glob(".*"):
                draft.unlink()
            assert jsonl_of(folder) == b"".join(record.line for record in sealed[: len(found)])


@pytest.mark.long
def test_a_full_disk_at_any_step_leaves_just_the_records_that_were_reported_as_written(tmp_path, sealed, monkeypatch):
    for full_from in range(14):
        steps = iter(range(1000))

        def fail(steps=steps, full_from=full_from):
            if next(steps) >= full_from:
                raise OSError(errno.ENOSPC, "No space left on device")

        folder = tmp_path / str(full_from)
        writer = writer_in(folder)
        with monkeypatch.context() as patch:
            patch.setattr(encrypted, "replace_file", lambda *args, real=encrypted.replace_file: fail() or real(*args))
            patch.setattr(encrypted, "_append", lambda *args, real=encrypted._append: fail() or real(*args))
            kept = [record for record in sealed[:10] if writer.write([record])[0]]
        assert writer.write(sealed[10:]) == (2, None)
        writer.close()
        assert read_ids(folder) == ids(kept + sealed[10:])
        trim(folder, math.inf)
        assert jsonl_of(folder) == b"".join(record.line for record in kept + sealed[10:])


def test_no_nonce_is_used_twice(tmp_path, sealed, monkeypatch):
    used = []
    original = Encryptor.last_chunk
    monkeypatch.setattr(
        Encryptor, "last_chunk", lambda self, data: used.append((self.header, self._counter)) or original(self, data)
    )
    with contextlib.closing(writer_in(tmp_path)) as writer:
        for record in sealed:
            writer.write([record])
    assert len(set(used)) == len(used) > len(sealed)


def test_a_segment_that_closes_while_it_is_listed_is_still_read(tmp_path, sealed):
    folder = tmp_path / "capture"
    first, second = writer_in(folder, "import"), writer_in(folder)
    first.write(sealed[:1])
    first.close()
    second.write(sealed[1:])
    reading = records.read(folder, warn=pytest.fail, identities=[CI.file_in(tmp_path)])
    found = [next(reading)]
    second.close()
    assert [record.id for record in [*found, *reading]] == ids(sealed)


@pytest.mark.parametrize("damage", ["cut", "flipped", "no tail"])
def test_damage_is_reported(tmp_path, sealed, damage):
    writer = writer_in(tmp_path / "capture")
    writer.write(sealed)
    if damage == "no tail":
        next(tmp_path.glob("capture/*.tail")).unlink()
    else:
        writer.close()
        [path] = tmp_path.glob("capture/*")
        data = path.read_bytes()
        path.write_bytes(data[:-1] + (b"" if damage == "cut" else bytes([data[-1] ^ 1])))
    warnings = []
    assert len(read_ids(tmp_path / "capture", warnings.append)) < len(sealed)
    assert any("cut short or damaged" in warning for warning in warnings)
    writer.close()


def test_the_disk_cap_counts_the_records_that_it_deletes_without_a_key(tmp_path, sealed):
    with contextlib.closing(writer_in(tmp_path, size=int(3.5 * len(sealed[0].line)))) as writer:
        writer.write(sealed[:10])
        assert [deleted.records for deleted in trim(tmp_path, 0)] == [3, 3, 3]


def test_new_recipients_begin_a_new_segment(tmp_path, sealed):
    with contextlib.closing(SegmentWriter(tmp_path, "serve", 10**9, math.inf)) as writer:
        for recipients in [(), (CI.public,), (STRANGER.public,)]:
            writer.recipients = recipients
            writer.write(sealed[:1])
    assert [path.suffix for path in sorted(tmp_path.iterdir())] == [".jsonl", ".age", ".age"]
    with pytest.raises(records.CaptureError, match="another key"):
        list(records.read(tmp_path, identities=[CI.file_in(tmp_path)]))
    assert len(list(records.read(tmp_path, identities=[CI.file_in(tmp_path), STRANGER.file_in(tmp_path)]))) == 3


def test_a_scratch_file_has_nothing_in_clear(tmp_path, monkeypatch):
    with (tmp_path / "spill").open("w+b") as spill:
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: spill)
        with contextlib.closing(ScratchFile()) as scratch:
            offsets = [scratch.append(PLANTED.encode() * count) for count in (1, 2)]
            assert scratch.read(offsets[1], 2 * len(PLANTED)) == PLANTED.encode() * 2
    content = (tmp_path / "spill").read_bytes()
    assert len(content) > 3 * len(PLANTED)
    assert PLANTED.encode() not in content


@pytest.mark.long
def test_serve_report_and_replay_work_on_an_encrypted_capture_and_leave_nothing_in_clear(serve, upstream, tmp_path):
    padding = {"counts": list(range(3000))}  # so that a plain segment would be cached
    primary, candidate = (upstream(reply({"sku": PLANTED, "price": price} | padding)) for price in (5, 6))
    sidecar = serve(primary, candidate, "--encrypt-to", CI.recipient, "--encrypt-to", RECOVERY.recipient)
    identity = ("--identity", RECOVERY.file_in(tmp_path))
    sidecar.ask_all(request(f"GET /items?sku={PLANTED}&page={page}") for page in range(5))
    eventually(lambda: len(list(records.read(sidecar.capture, identities=identity[1:]))) == 5)
    assert PLANTED.encode() not in sidecar.written()
    assert counts(mirror_json("report", sidecar.capture, *identity)) == {"changed": 5}
    [segment] = sidecar.capture.glob("*.age")
    assert PLANTED in mirror("export", segment, "--format", "curl", *identity).stdout

    out = tmp_path / "out"
    flags = ["--candidate", candidate.url, "--dir", out / "run", "--history", out / "history.json"]
    flags += ["--encrypt-to", RECOVERY.recipient, *identity]
    assert counts(mirror_json("replay", segment, *flags, env={"XDG_CACHE_HOME": str(out)})) == {"changed": 5}
    assert counts(mirror_json("report", out / "run", *identity)) == {"changed": 5}
    assert json.loads((out / "history.json").read_text())["entries"]
    assert not list(out.rglob("*.rows"))
    assert not any(PLANTED.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "command",
    [
        "report CAPTURE",
        "inspect CAPTURE",
        "export CAPTURE --format har",
        "learn CAPTURE",
        "replay CAPTURE --dry-run",
        "index CAPTURE --out index --baseline http://127.0.0.1:9",
        "accept f_0123456789ab --from CAPTURE",
        "remember r_1 --from CAPTURE --history history.json",
    ],
)
def test_every_command_that_reads_needs_the_right_identity(tmp_path, sealed, command):
    with contextlib.closing(writer_in(tmp_path / "CAPTURE")) as writer:
        writer.write(sealed[:1])
    for flags, cause in [((), "pass --identity FILE"), (("--identity", STRANGER.file_in(tmp_path)), "another key")]:
        result = mirror(*command.split(), *flags, cwd=tmp_path)
        assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True), result.stderr


def test_other_tools_files_are_encrypted_when_imported_or_replayed(tmp_path, upstream):
    (tmp_path / "log.jsonl").write_text(json.dumps({"method": "GET", "path": f"/items?sku={PLANTED}"}) + "\n")
    assert mirror("import", "log.jsonl", "--encrypt-to", CI.recipient, cwd=tmp_path).returncode == 0
    assert len(read_ids(tmp_path / "captures")) == len(list(tmp_path.glob("captures/*.age"))) == 1
    (tmp_path / "scratch").mkdir()
    suffixes = set()
    server = upstream(lambda _: suffixes.update(path.suffix for path in tmp_path.glob("scratch/*/*")) or reply({}))
    flags = ["--candidate", server.url, "--baseline", upstream(reply({})).url, "--encrypt-to", CI.recipient]
    report = mirror_json("replay", "log.jsonl", *flags, cwd=tmp_path, env={"TMPDIR": str(tmp_path / "scratch")})
    assert (counts(report), suffixes) == ({"matched": 1}, {".age", ".json"})


@pytest.mark.long
def test_the_age_program_opens_what_a_killed_worker_left(serve, upstream, tmp_path):
    rng = random.Random(2)
    primary = upstream(lambda _: reply({"counts": [rng.randrange(10**8) for _ in range(500)]}))
    sidecar = serve(primary, None, "--encrypt-to", CI.recipient)
    identity = CI.file_in(tmp_path)
    for more, count in [(100, 100), (1, 101)]:
        sidecar.ask_all([request()] * more)
        eventually(lambda count=count: len(list(records.read(sidecar.capture, identities=[identity]))) == count)
    sidecar.worker.kill()
    eventually(lambda: len(sidecar.events("recording")) == 2 and not list(sidecar.capture.glob("*.tail")))
    sidecar.ask(request())
    sidecar.stop()
    script = 'set -o pipefail; for file in "$1"/*.age; do age -d -i "$2" "$file" | gzip -d || exit; done'
    command = ["bash", "-c", script, "-", sidecar.capture, identity]
    lines = subprocess.run(command, capture_output=True, check=True, timeout=30).stdout.splitlines()
    assert len({json.loads(line)["id"] for line in lines}) == len(lines) == 102
    assert mirror_json("report", sidecar.capture, "--identity", identity)["counts"]["seen"] == 102


@pytest.mark.parametrize("max_age", ["", 'capture.max_age = "30d"'])
def test_old_segments_are_deleted_only_with_a_maximum_age_and_also_without_traffic(serve, upstream, tmp_path, max_age):
    def segment(command, days):
        opened = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - days * 86400))
        path = tmp_path / f"{command}-{opened}-0123456789ab-000001.jsonl"
        path.write_bytes(captured(Request("GET", "/", []), {}).line)
        return path

    old, recent, imported = segment("serve", 31), segment("serve", 29), segment("import", 31)
    sidecar = serve(upstream(), capture=tmp_path, config=max_age)
    sidecar.stop()
    assert (old.exists(), recent.exists(), imported.exists()) == (not max_age, True, True)
