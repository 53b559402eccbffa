import gzip

import pytest

from mirror.capture.reader import Capture
from mirror.errors import UsageError
from tests.support.records import compared

LINE = compared({"name": "café\u2028"}, {}).line


def read(*paths):
    warnings = []
    capture = Capture(paths, warnings.append)
    return len(list(capture.records())), capture.unreadable, warnings


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: data.rstrip(b"\n"),
        lambda data: data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.decode().encode("utf-8-sig"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b'"v":1', b'"v":1,"from_a_later_release":{}'),
    ],
)
def test_a_segment_reads_the_same_however_it_was_saved(tmp_path, save):
    (tmp_path / "a.jsonl").write_bytes(save(LINE * 3))
    assert read(tmp_path) == (3, 0, [])


def test_utf16_without_a_mark_is_named_as_the_cause(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(LINE.decode().encode("utf-16-be"))
    records, unreadable, warnings = read(tmp_path)
    assert (records, unreadable) == (0, 1)
    assert "UTF-16 without a byte-order mark" in warnings[0]


@pytest.mark.long
def test_a_line_torn_at_any_byte_costs_only_itself(tmp_path):
    for end in range(1, len(LINE) - 1):
        (tmp_path / "a.jsonl").write_bytes(LINE + LINE[:end])
        assert read(tmp_path)[:2] == (1, 0)


def test_the_rest_of_a_line_that_is_written_during_the_read_is_no_bad_line(tmp_path):
    with (tmp_path / "a.jsonl").open("wb", buffering=0) as file:
        file.write(LINE + LINE[:50])
        capture = Capture([tmp_path], lambda _warning: file.write(LINE[50:]))
        assert (len(list(capture.records())), capture.unreadable) == (1, 0)
    assert read(tmp_path) == (2, 0, [])


@pytest.mark.parametrize(
    "bad", [b"junk", b"\xff", b'{"v": 1}', b"[" * 100_000, LINE.replace(b'"time":"2', b'"time":"x')[:-1]]
)
def test_a_bad_line_is_skipped_counted_and_located(tmp_path, bad):
    (tmp_path / "a.jsonl").write_bytes(LINE + bad + b"\n" + LINE)
    assert read(tmp_path) == (2, 1, [f"{tmp_path}/a.jsonl, line 2, is not a record; skipped"])


def test_a_gzip_stream_that_is_cut_short_gives_what_it_has(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(LINE * 100)[:-8])
    assert read(tmp_path)[:2] == (100, 1)


def test_a_segment_named_twice_counts_once(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(LINE)
    assert read(tmp_path, tmp_path / "a.jsonl")[0] == 1


@pytest.mark.parametrize(("content", "advice"), [(b'{"v": 2}\n', "upgrade"), (b"GET / 200\n", "holds no record")])
def test_a_file_that_is_no_capture_of_ours_is_refused(tmp_path, content, advice):
    (tmp_path / "a.log").write_bytes(content)
    with pytest.raises(UsageError, match=advice):
        read(tmp_path / "a.log")
