"""A reply past the copy limit is compared by its status, its headers and a checksum of its stream."""

import gzip
import itertools
import random
import zlib

import brotli
import pytest

from mirror.wire.checksum import Checksum, checksum_of, have_same_content
from tests.support.http import chunked, reply, request
from tests.support.pipeline import SECRET
from tests.support.sidecar import counts, mirror_json

BODY = random.Random(1).randbytes(3000).hex().encode()
CHANGED = BODY[:3000] + b"!" + BODY[3001:]
LIMIT = 'proxy.copy_limit = "2KiB"\n'
GZIP = "Content-Encoding: gzip"


def checksum(body, encoding="", piece=1000):
    result = Checksum(b"\r\nContent-Encoding: " + encoding.encode() if encoding else b"")
    for start in range(0, len(body), piece):
        result.add(body[start : start + piece])
    return result.finish()


@pytest.mark.parametrize("piece", [1, 3, 7, 1000, 100_000])
def test_a_checksum_is_that_of_the_content_however_gzip_packed_it(piece):
    packed = [gzip.compress(BODY, level, mtime=level) for level in (0, 1, 9)]
    assert {checksum(body, "gzip", piece) for body in packed} == {checksum(BODY, "", piece), checksum_of(BODY)}
    assert have_same_content(checksum(packed[0], "gzip", piece), checksum(gzip.compress(CHANGED), "gzip")) is False


@pytest.mark.parametrize("piece", [1, 3, 100_000])
@pytest.mark.parametrize("last", [b"", b"the same end" * 10_000])
def test_gzip_streams_in_a_row_are_not_known_by_the_last_one(piece, last):
    old, new = (gzip.compress(body, mtime=0) + gzip.compress(last, mtime=0) for body in (BODY, CHANGED))
    assert have_same_content(checksum(old, "gzip", piece), checksum(new, "gzip", piece)) is None
    assert have_same_content(checksum(old, "gzip", piece), checksum(old, "gzip"))


@pytest.mark.long
def test_large_replies_are_mirrored_and_compared(serve, upstream):
    packed = [reply(brotli.compress(BODY, quality=quality), "Content-Encoding: br") for quality in (1, 11)]
    pairs = {
        "/same": (reply(BODY), reply(None, "Transfer-Encoding: chunked") + chunked(BODY[:10], BODY[10:])),
        "/far-past-the-limit": [reply(None, "Transfer-Encoding: chunked") + chunked(BODY * 20)] * 2,
        "/repacked": (reply(gzip.compress(BODY, 1, mtime=1), GZIP), reply(gzip.compress(BODY, 9, mtime=2), GZIP)),
        "/small-once-packed": (reply(b"a" * 5000), reply(gzip.compress(b"a" * 5000), GZIP)),
        "/copied-file": [reply(BODY, f"Last-Modified: Mon, 0{day} Jan 2024 00:00:00 GMT") for day in (1, 8)],
        "/status": (reply(BODY), reply(b"", status=500)),
        "/header": (reply(BODY, "Cache-Control: private"), reply(BODY, "Cache-Control: public")),
        "/byte": (reply(BODY), reply(CHANGED)),
        "/shorter": (reply(BODY), reply(BODY[:-1])),
        "/brotli": packed,
    }
    primary, candidate = (upstream(lambda seen, side=side: pairs[seen.target][side]) for side in (0, 1))
    sidecar = serve(primary, candidate, config=LIMIT)
    sidecar.ask_all(request(f"GET {path}") for path in pairs)
    rows = sidecar.report()["routes"]
    outcomes = ("matched", "changed", "skipped")
    assert {name: {row["route"][5:] for row in rows if row["counts"][name]} for name in outcomes} == {
        "matched": {"same", "far-past-the-limit", "repacked", "small-once-packed", "copied-file"},
        "changed": {"status", "header", "byte", "shorter"},
        "skipped": {"brotli"},
    }
    assert b"%08x" % zlib.crc32(BODY) not in sidecar.written()


@pytest.mark.long
@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_noise_in_a_large_reply_neither_fails_nor_passes(serve, upstream, has_baseline, method):
    numbers = itertools.count()
    servers = [
        upstream(lambda seen: reply(BODY + b"%06d" % next(numbers) if seen.target == "/export" else b"ok"))
        for _ in range(3)
    ]
    baseline = ("--baseline", servers[2].url) if has_baseline else ()
    sidecar = serve(*servers[:2], "--allow-writes", "*", *baseline, config=LIMIT)
    sidecar.ask_all([request()] * 30 + [request(f"{method} /export")] * 10)
    assert sidecar.report()["verdict"] == "inconclusive"
    (sidecar.folder / "mirror.toml").write_text(f'compare.ignore = ["{method} /export body"]')
    assert counts(sidecar.report()) == {"matched": 40}


@pytest.mark.long
def test_one_brotli_body_that_differs_among_equal_ones_is_no_pass_until_the_body_is_ignored(serve, upstream):
    same, changed = (reply(brotli.compress(body, quality=1), "Content-Encoding: br") for body in (BODY, CHANGED))
    sidecar = serve(upstream(same), upstream(lambda seen: changed if "7" in seen.target else same), config=LIMIT)
    sidecar.ask_all(request(f"GET /export/{number}") for number in range(10))
    report = sidecar.report()
    [place] = report["unsettled"]
    assert (report["verdict"], place["cause"], place["count"]) == ("inconclusive", "too_large", 1)
    (sidecar.folder / "mirror.toml").write_text(f"compare.ignore = {place['ignore']}")
    assert counts(sidecar.report()) == {"matched": 10}


@pytest.mark.long
def test_a_large_body_does_not_fail_where_a_rule_may_cover_all_that_differs(serve, upstream):
    old, new = (upstream(reply({"version": version, "rows": BODY.decode()})) for version in ("v1", "v2"))
    sidecar = serve(old, new, config=LIMIT)
    sidecar.ask_all([request("GET /export")] * 3)
    for config, verdict in [
        ("", "fail"),
        ('compare.ignore = ["$.version"]', "inconclusive"),
        ('compare.rules = [{ pattern = "v[0-9]" }]', "inconclusive"),
        ('compare.ignore = ["GET /other $.version", "header.server", "html:footer"]', "fail"),
        (f'compare.learned = "{sidecar.folder}/noise.toml"', "inconclusive"),
    ]:
        (sidecar.folder / "noise.toml").write_text('[[noise]]\nplace = "$.version"\nroutes = ["GET /orders"]')
        (sidecar.folder / "mirror.toml").write_text(config)
        assert sidecar.report()["verdict"] == verdict, config


@pytest.mark.long
def test_a_replay_compares_a_large_reply_with_its_keyed_checksum(serve, upstream, tmp_path):
    (tmp_path / "key").write_bytes(SECRET)
    (tmp_path / "other").write_bytes(b"another " + SECRET)
    sidecar = serve(upstream(reply(BODY)), None, "--key-file", tmp_path / "key", config=LIMIT)
    sidecar.ask(request("GET /export"))
    sidecar.stop()

    def replay(body, key="key", config=("--config", sidecar.folder / "mirror.toml")):
        flags = ("--candidate", upstream(reply(body)).url, "--key-file", tmp_path / key, *config)
        return counts(mirror_json("replay", sidecar.capture, *flags))

    assert (replay(BODY), replay(CHANGED)) == ({"matched": 1}, {"changed": 1})
    assert replay(BODY, key="other") == replay(BODY, config=()) == {"skipped.not_comparable": 1}
