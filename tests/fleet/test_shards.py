import json
import secrets
import shutil
import subprocess

import pytest

from redact import Request
from tests.support.http import reply, request
from tests.support.records import captured, write_capture
from tests.support.replays import OK, dry_run, orders
from tests.support.sidecar import MIRROR, counts, mirror, mirror_json
from tests.support.upstream import hang
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


def answer(seen):
    return reply({"ok": not seen.target.endswith("7")})


@pytest.fixture
def shard(tmp_path, upstream):
    capture = write_capture(tmp_path, [*orders(40), captured(Request("POST", "/orders"), OK)])
    candidate = upstream(answer)

    def run(part, *flags, folder="out"):
        shard_flags = ("--shard", part) if part else ()
        return mirror_json(
            "replay", *capture, "--candidate", candidate.url, "--dir", tmp_path / folder, *shard_flags, *flags
        )

    return run


@pytest.mark.parametrize(("first", "flags"), [(0, ("--exhaustive", "--run", "job")), (1, ())])
def test_shards_merge_to_one_run_and_not_before_all_are_there(shard, tmp_path, first, flags):
    whole = shard("", *flags, folder="whole")
    for index in (first, first + 2):
        assert 0 < shard(f"{index}/3", *flags)["counts"]["seen"] < 41
    partial = mirror_json("report", tmp_path / "out")
    assert (partial["verdict"], partial["why"].partition(";")[0]) == (
        "inconclusive",
        f"shard {first + 1} of 3 is missing",
    )
    for _ in range(2):
        shard(f"{first + 1}/3", *flags)
    segments, manifests = (sorted((tmp_path / "out").glob(pattern)) for pattern in ("*.jsonl", "*.json"))
    for paths, lacking in ((segments, "manifest"), (manifests + segments[1:], "records")):
        report = mirror_json("report", *paths)
        assert (report["verdict"], lacking in report["why"]) == ("inconclusive", True)
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    merged = mirror_json("report", tmp_path / "out", tmp_path / "copy")
    assert [merged[name] for name in ("verdict", "counts", "findings")] == ["fail", whole["counts"], whole["findings"]]
    assert all(
        merged["replay"]["coverage"][name] == whole["replay"]["coverage"][name] for name in ("requests", "routes")
    )


def test_another_job_s_shard_or_a_killed_one_fills_no_gap(shard, tmp_path, upstream):
    shard("1/2", "--route", "/orders/101")
    stuck = upstream(script=hang)
    command = [*MIRROR, "replay", "capture", "--candidate", stuck.url, "--dir", "out", "--shard", "2/2"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually(lambda: stuck.requests)
        process.kill()
    assert mirror_json("report", tmp_path / "out")["verdict"] == "inconclusive"
    for part, name in (("1/2", "old"), ("2/2", "old"), ("1/2", "new")):
        shard(part, "--run", name, folder="jobs")
    assert "missing" in mirror_json("report", tmp_path / "jobs")["why"]


def test_mixed_keys_are_pointed_out(serve, upstream, tmp_path):
    folders = []
    for name in "ab":
        (tmp_path / name).write_text(secrets.token_hex(32))
        sidecar = serve(upstream(), upstream(), "--key-file", tmp_path / name)
        sidecar.ask(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        sidecar.stop()
        folders.append(sidecar.capture)
    report = mirror_json("report", *folders)
    assert (counts(report), "different keys" in report["notes"][0]) == ({"matched": 2}, True)


def test_sessions_stay_whole_a_write_goes_once_and_a_needed_read_is_borrowed(serve, upstream):
    def shop():
        tag = f'"{secrets.token_hex(8)}"'
        tokens = set()
        order_ids = set()

        def respond(seen):
            if seen.target == "/menu":
                return reply(None, status=304) if seen.get("if-none-match") == tag else reply(OK, f"ETag: {tag}")
            if seen.target == "/login":
                tokens.add(token := secrets.token_hex(16))
                return reply({"token": token})
            if seen.get("authorization").split()[1] not in tokens:
                return reply(status=401)
            if seen.method == "POST":
                order_ids.add(name := secrets.token_hex(12))
                return reply({"id": name}, status=201)
            return reply(OK, status=200 if seen.target.rpartition("/")[2] in order_ids else 404)

        return upstream(respond)

    sidecar = serve(shop())
    tag = sidecar.ask(request("GET /menu")).get("etag")
    for number in range(8):
        login = sidecar.ask(request("POST /login", body={"user": f"u{number}", "password": "x"}))
        token = json.loads(login.body)["token"]
        authorization = f"Authorization: Bearer {token}"
        if number % 2 == 0:  # the next user reads it too
            order = json.loads(sidecar.ask(request("POST /orders", authorization, body={})).body)["id"]
        assert sidecar.ask_all(
            [
                request(f"GET /orders/{order}", authorization),
                request("GET /menu", authorization, f"If-None-Match: {tag}"),
            ]
        ) == [200, 304]
    sidecar.stop()
    targets = [shop() for _ in range(3)]
    for index, target in enumerate(targets):
        mirror(
            "replay",
            sidecar.capture,
            "--candidate",
            target.url,
            "--allow-writes",
            "*",
            "--shard",
            f"{index}/3",
            "--dir",
            sidecar.folder / "out",
        )
    report = mirror_json("report", sidecar.folder / "out")
    assert counts(report) == {"matched": 28, "skipped.no_evidence": 1}
    # Without a baseline, nothing shows that each server has its own ETag for the same menu.
    assert [(entry["place"], entry["count"]) for entry in report["unsettled"]] == [("header.etag", 1)]
    assert sum(line.startswith("POST") for target in targets for line in target.lines) == 12


def test_ranking_comes_after_the_split(tmp_path):
    capture = write_capture(tmp_path, orders(30) + orders(30))[0]
    listed = [dry_run(capture, "--shard", f"{index}/2")["requests"] for index in (1, 2)]
    assert sorted(planned["target"] for part in listed for planned in part) == [f"/orders/{100 + n}" for n in range(30)]
    assert mirror("replay", capture, "--dry-run", "--shard", "3/2").returncode == 2
