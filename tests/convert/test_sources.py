"""Tests what is read from each file format, before redaction."""

import base64
import bz2
import contextlib
import gzip
import io
import itertools
import json
import lzma
import random
import zipfile

import pytest

from mirror.capture import json_objects
from mirror.convert import gor as gor_format
from mirror.convert.source import Source
from redact import Body, Request
from redact.model.content import zstd
from tests.support.files import SEPARATOR, gor, har, har_entry, json_lines, log_line, pairs
from tests.support.http import chunked, reply, request

HOST = ("Host", "shop.test")
TEN_O_CLOCK = 1798192800.0  # 2026-12-25T10:00:00Z
PLAIN = [{"path": f"/café/{n}", "method": "POST", "body": {"n": [n, "é"]}, "time": TEN_O_CLOCK} for n in range(3)]
SAMPLES = {
    "har": har(*(har_entry(f"https://shop.test/café/{n}") for n in range(3))),
    "gor": b"".join(gor(1, n, request(f"GET /{n}")) + gor(2, n, reply(b"a\nb")) for n in range(3)),
    "combined": log_line() * 3,
    "json_log": json_lines(*[{"request": "GET /a HTTP/1.1", "status": "200", "msec": TEN_O_CLOCK}] * 3),
    "plain": json_lines(*PLAIN),
}


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("traffic", data)
    return file.getvalue()


SAVES = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "utf16": lambda data: data.decode().encode("utf-16"),
    "utf16_big_endian": lambda data: ("\ufeff" + data.decode()).encode("utf-16-be"),
    "crlf": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r"),
    "crlf_twice": lambda data: data.replace(b"\n", b"\r\n"),
    "blank_lines": lambda data: b"\n\n" + data.replace(b"}\n", b"}\n\n").replace(SEPARATOR, SEPARATOR + b"\n") + b"\n",
    "no_final_newline": lambda data: data[:-1],
    "lower_case": lambda data: data.replace(b"GET", b"get").replace(b"POST", b"post"),
    "gzip": gzip.compress,
    "gzip_cut": lambda data: gzip.compress(data)[:-8],
    "gzip_of_utf16": lambda data: gzip.compress(data.decode().encode("utf-16")),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip": zipped,
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(read, sample, save):
    clean = read(SAMPLES[sample])
    assert [entry.request.method in ("GET", "POST") for entry in clean] == [True] * 3
    assert read(SAVES[save](SAMPLES[sample])) == clean


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("sample", [*SAMPLES, "indented"])
def test_files_with_marks_can_be_joined(read, sample, encoding):
    data = SAMPLES.get(sample) or json.dumps(PLAIN, indent=2).encode() + b"\n"
    marked = ("\ufeff" + data.decode()).encode(encoding)
    assert read(marked * 2) == read(data) * 2


@pytest.mark.parametrize("sample", SAMPLES)
def test_utf16_without_a_mark_is_refused_with_advice(tmp_path, sample):
    (tmp_path / "file").write_bytes(SAMPLES[sample].decode().encode("utf-16-be"))
    with contextlib.closing(Source(tmp_path / "file", 1000)) as source:
        assert source.format is None
        assert "UTF-16 without a byte-order mark" in str(source.refusal())


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_an_array_or_indented_objects_read_as_lines_do(read, indent):
    texts = [json.dumps(PLAIN, indent=indent, ensure_ascii=False)]
    texts.append("\n".join(json.dumps(line, indent=indent, ensure_ascii=False) for line in PLAIN))
    assert [read(text.encode()) for text in texts] == [read(SAMPLES["plain"])] * 2


@pytest.mark.parametrize("block", [1, 7, 600])
def test_objects_are_cut_alike_wherever_a_block_ends(monkeypatch, block):
    def value(depth):
        text = "".join(draw.choices('{}[]",\\\n :é', k=draw.choice([0, 3, 700])))
        return {text + str(n): draw.choice([value, lambda _: [text, {}], str])(depth + 1) for n in range(3 - depth)}

    draw = random.Random(block)
    monkeypatch.setattr(json_objects, "BLOCK", block)
    for indent in (None, 0, 1, "\t"):
        values = [value(0) for _ in range(8)]
        objects = json_objects.ObjectSplitter(io.BytesIO(json.dumps(values, indent=indent).encode()), 1 << 20, 1 << 20)
        assert [json.loads(data) for _, data in objects.read_file()] == values


@pytest.mark.parametrize("block", [1, 5, 64])
def test_gor_messages_are_cut_alike_wherever_a_block_ends(read, monkeypatch, block):
    data = SAMPLES["gor"] + b"junk" + SEPARATOR
    whole = read(data)
    monkeypatch.setattr(gor_format, "BLOCK", block)
    assert read(data) == whole
    assert whole[-1] == (data.count(b"\n") - 1, "malformed")


def test_any_one_character_that_is_missing_from_an_entry_costs_no_other(read):
    data = har(*(har_entry(f"https://shop.test/{n}", "GET", "A: b") for n in range(3)))
    start, end = (data.index(b"\n      {", data.index(f"test/{n}".encode())) for n in (0, 1))
    for at in (at for at in range(start + 8, end) if data[at] in b'{}[]",:'):
        entries = read(data[:at] + data[at + 1 :])
        assert {"/0", "/2"} <= {entry.request.target for entry in entries if not isinstance(entry, tuple)}, at
        assert len(entries) > 2


def test_a_har_file_cut_anywhere_gives_its_whole_entries(read):
    data = har(har_entry(), har_entry(), indent=None)
    second = data.rindex(b'{"startedDateTime": "2')
    for end in range(second + 1, data.index(b'], "pages"'), 7):
        assert read(data[:end])[1:] == [(1, "malformed")]


def test_junk_in_place_of_an_indented_array_s_end_is_skipped_once():
    splitter = json_objects.ObjectSplitter(io.BytesIO(b'[\n  {\n    "a": 1\n  }\n}\n'), 1000, 1000)
    assert list(itertools.islice(splitter.read_file(), 5)) == [(2, b'{\n    "a": 1\n  }'), (5, b"")]
    assert splitter.is_cut_short


def test_what_browsers_put_in_har(read):
    h2 = har_entry("https://u:p@shop.test/a b#x", "GET", ":authority: shop.test", "cookie: a=1", "cookie: b=2")
    h2["response"]["headers"] += pairs("content-encoding: gzip", "set-cookie: a=1\nb=2")
    blocked, cached, stale, image = (har_entry() for _ in range(4))
    blocked["response"]["status"], stale["response"]["status"] = 0, 304
    cached["response"] |= {"headers": [], "content": {"size": 9}}
    image["response"]["content"] |= {"text": base64.b64encode(b"\xff\0").decode(), "encoding": "base64"}
    form = {"mimeType": "application/x-www-form-urlencoded", "params": pairs("q: a&b")}
    upload = {"mimeType": "multipart/form-data; boundary=x", "params": [{"name": "f", "fileName": "a.png"}]}
    posts = [har_entry("http://shop.test/", "POST", postData=posted) for posted in (form, upload)]
    posts.append(har_entry("http://shop.test/", "POST", "Content-Length: 9"))
    data = har(h2, blocked, cached, stale, image, *posts, har_entry("data:,a"), har_entry(text="HALF"), indent=None)
    h2, blocked, cached, stale, image, form, upload, lacking, inline, half = read(data.replace(b"HALF", b"\\ud83d"))
    assert h2.request == Request("GET", "/a%20b", [HOST, ("Cookie", "a=1; b=2")], b"", [])
    assert (gzip.decompress(h2.reply.body), h2.reply.headers[2:]) == (
        b'{"ok": true}',
        [("set-cookie", "a=1"), ("set-cookie", "b=2")],
    )
    assert (h2.time, h2.duration, h2.scheme, h2.is_whole) == (TEN_O_CLOCK + 0.25, 0.0125, "https", True)
    assert (blocked.reply, cached.is_whole, cached.reply.body.omitted) == (None, False, "not_recorded")
    assert (stale.reply.body, image.reply.body, form.request.body) == (b"", b"\xff\0", b"q=a%26b")
    assert upload.request.body.omitted == lacking.request.body.omitted == "not_recorded"
    assert (inline, half.reply.body.omitted) == ((1, "not_http"), "not_recorded")


def test_a_huge_body_is_omitted_and_its_request_kept(read):
    entries = read(har(har_entry(text="x" * 2000), har_entry(text="x" * (20 << 20))), 1000)
    assert [entry.reply.body.omitted for entry in entries] == ["too_large"] * 2


def test_gor_halves_are_paired_in_any_order(read):
    packed = reply(None, "Transfer-Encoding: chunked", "Content-Encoding: gzip") + chunked(gzip.compress(b"hello"))
    messages = [
        gor(2, 1, packed, 5_000_000),
        gor(1, 2, request("POST /cut", body=b"0123456789")[:-3]),
        gor(1, 3, request("GET /unanswered")),
        gor(1, 1, request("GET /late")),
        gor(3, 1, reply()),
        gor(2, 2, b"HTTP/1.1 100 Continue\r\n\r\n"),
        gor(2, 2, reply(b"x" * 3_000_000, status=201)),
        gor(2, 9, reply()),
    ]
    late, cut, unanswered, stray = read(b"".join(messages))
    assert (late.request.target, gzip.decompress(late.reply.body), round(late.duration, 4)) == (
        "/late",
        b"hello",
        0.005,
    )
    assert (cut.request.body, cut.reply.status) == (Body(omitted="not_recorded", bytes=10), 201)
    assert cut.reply.body == Body(omitted="too_large", bytes=3_000_000)
    assert (unanswered.reply, stray[1]) == (None, "no_request")


@pytest.mark.parametrize(
    ("line", "target", "headers"),
    [
        (log_line(rest=""), "/orders/1", []),
        (
            log_line("GET /a\\x22\\xC3\\xA9 b", ' "/from" "a \\"b\\"" "10.0.0.1" 0.003'),
            '/a"\xc3\xa9%20b',
            [("User-Agent", 'a "b"'), ("Referer", "/from")],
        ),
        (b"shop.test:443 " + log_line(rest=""), "/orders/1", [HOST]),
        (b"2026-12-25T10:00:00.1Z stdout F " + log_line(rest=""), "/orders/1", []),
        (json_lines({"log": log_line(rest="").decode(), "stream": "stdout"}), "/orders/1", []),
        (
            b'{"time_local":"25/Dec/2026:10:00:00 +0000","request":"GET /a?\\x22 HTTP/2.0",'
            b'"status":200,"http_host":"shop.test","http_accept":"*/*","http_referer":"-"}',
            '/a?"',
            [HOST, ("Accept", "*/*")],
        ),
        (
            json_lines({"time": "2026-12-25T10:00:00Z", "method": "GET", "uri": "/a", "args": "b=1", "status": 200}),
            "/a?b=1",
            [],
        ),
        (
            json_lines(
                {
                    "time": "[25/Dec/2026:10:00:00 +0000]",
                    "host": "10.0.0.1",
                    "method": "GET",
                    "request": "/a",
                    "query": "?b",
                    "status": "200",
                    "userAgent": "x",
                }
            ),
            "/a?b",
            [("User-Agent", "x")],
        ),
        (
            json_lines(
                {
                    "ts": TEN_O_CLOCK,
                    "request": {"method": "GET", "host": "shop.test", "uri": "/a", "headers": {"A": ["b"]}},
                    "status": 200,
                }
            ),
            "/a",
            [HOST, ("A", "b")],
        ),
    ],
    ids=["common", "combined", "vhost", "kubelet", "docker", "nginx", "nginx_parts", "apache", "nested"],
)
def test_access_logs(read, line, target, headers):
    [entry] = read(line)
    assert (entry.request, entry.time) == (Request("GET", target, headers, b"", []), TEN_O_CLOCK)
    assert (entry.reply.status, entry.is_whole) == (200, False)


def test_a_log_s_writes_have_no_body_and_its_junk_is_located(read):
    post, *junk = read(
        log_line("POST /orders HTTP/1.1") + log_line("\\x16\\x03") + b"\n[error] 7#7: oops\n" + log_line("-")
    )
    assert (post.request.body.omitted, junk) == ("not_recorded", [(2, "not_http"), (4, "malformed"), (5, "not_http")])


def test_the_request_log_s_bodies_stay_as_written(read):
    lines = b'{"path": "a", "body": {"n": 1.10, "big": 123456789012345678901234567890}}\n{"path": "/"}\n{"path": 5}\n'
    typed = [{"path": "/", "headers": {"content-type": kind, "n": 1}, "body": body} for kind, body in (
        ("text/plain", "é"), ("application/json", "é"), ("application/x-www-form-urlencoded", {"a": [1, 2]}),
    )]  # fmt: skip
    first, bare, bad, *others = read(lines + json_lines(*typed))
    assert (first.request.target, first.request.body) == ("/a", b'{"n":1.10,"big":123456789012345678901234567890}')
    assert (first.request.headers[0], bad) == (("Content-Type", "application/json"), (3, "malformed"))
    assert bare.request == Request("GET", "/", [], b"", [])
    assert [entry.request.body.decode() for entry in others] == ["é", '"é"', "a=1&a=2"]


@pytest.mark.parametrize("indent", [None, 0])
def test_a_body_that_looks_like_a_file_of_its_own_is_only_a_body(read, indent):
    bodies = [{"entries": [{"path": "/x"}, {"path": "/y"}]}, {"log": {"version": 1}}]
    entries = read(json.dumps([{"path": "/a", "body": body} for body in bodies], indent=indent).encode())
    assert [json.loads(entry.request.body) for entry in entries] == bodies


def test_a_server_s_log_with_the_request_log_s_names_gives_no_empty_write(read):
    post = {"method": "POST", "path": "/a"}
    lines = [
        post | {"status": 200, "body": "-"},
        post | {"upstream_status": "200"},
        post | {"headers": {"content-length": 5}},
    ]
    assert [entry.request.body.omitted for entry in read(json_lines(*lines))] == ["not_recorded"] * 3


def test_what_a_log_has_decoded_or_put_behind_a_prefix(read):
    decoded = json_lines({"method": "GET", "uri": "/50%off?x", "args": "q=1", "status": 200})
    first, second = read(decoded + b"Dec 25 10:00:00 web1 apache: b.test:80 " + log_line(rest=""))
    assert (first.request.target, second.request.headers) == ("/50%25off%3Fx?q=1", [("Host", "b.test")])


def test_a_body_of_which_a_browser_kept_only_the_start_is_not_taken_for_the_whole(read):
    entry = har_entry("http://shop.test/", "POST", "Content-Length: 90000", postData={"text": "{"})
    entry["response"]["content"]["size"] = 90000
    [entry] = read(har(entry))
    assert entry.request.body.omitted == entry.reply.body.omitted == "not_recorded"
