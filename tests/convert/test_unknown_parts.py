"""Tests that a part which a file only seems to give is unknown."""

import pytest

from redact import Body
from redact.model.headers import header
from tests.support.files import har, har_entry, json_lines

BROWSER = "Mozilla/5.0 (X11; Linux) AppleWebKit/537.36 (KHTML, like Gecko)"
PLAIN = {"method": "POST", "path": "/a", "status": 200, "request_body": '{"n":1}'}
LOGRAGE = PLAIN | {"controller": "carts", "action": "create"}
SERILOG = {"@mt": "HTTP", "RequestMethod": "POST", "RequestPath": "/a", "StatusCode": 200, "RequestBody": '{"n":1}'}
SPAN = {"attributes": {"http.request.method": "GET", "url.full": "http://bank.test/a"}}


def is_sent(entry):
    return not isinstance(entry.request.body, Body)


@pytest.mark.parametrize(("write", "key"), [(PLAIN, "path"), (LOGRAGE, "path"), (SERILOG, "RequestPath")])
def test_a_write_is_sent_only_once_its_log_is_known_to_keep_queries(open_file, read, write, key):
    log = json_lines(write)
    assert not is_sent(read(log)[0])
    assert f"--log-key target={key}" in " ".join(open_file(log).survey.recognition().unknown)
    assert is_sent(read(log, keys=[f"target={key}"])[0])
    for evidence in ({key: "/a?b=1"}, {"query": "b=1"}):
        assert all(map(is_sent, read(json_lines(write, write | evidence))))


def test_a_request_log_s_paths_are_whole_even_where_an_entry_has_a_status(read):
    assert is_sent(read(json_lines({"path": "/b"}, PLAIN))[1])
    assert not is_sent(read(json_lines({"method": "GET", "path": "/b", "level": "info"}, PLAIN))[1])


@pytest.mark.parametrize("write", [LOGRAGE, SERILOG])
def test_another_writer_s_queries_prove_nothing(read, write):
    assert list(map(is_sent, read(json_lines(PLAIN | {"path": "/a?b=1"}, write)))) == [True, False]


@pytest.mark.parametrize(
    ("columns", "line", "target"),
    [
        ("$request_uri,$http_user_agent", "/a?ids=1,2,curl", None),
        ("$request_uri,$http_user_agent", f"/a?ids=1,2,{BROWSER}", None),
        ("$request_uri,$status,$http_user_agent", "/a?ids=1,2,b,200,curl", None),
        ("$uri|$args|$http_user_agent", "/a|b=1|2|curl", None),
        ("$uri$is_args$args;$http_user_agent", "/a;v=1-;curl", None),
        ("$uri $status $http_user_agent", "/top 10 films 200 curl", None),
        ("$request_uri,$http_user_agent", "/a,curl", "/a"),
        ("$request_uri,$http_referer,$http_user_agent", f"/a,-,{BROWSER}", "/a"),
        ("$request_uri,$status,$request_length,$http_cookie", "/a,200,120,a=1,2", "/a"),
        ("$request_uri $http_user_agent", f"/a,b {BROWSER}", "/a,b"),
        ("$uri $status $request_length $http_user_agent", f"/a 200 120 {BROWSER}", "/a"),
        ("$uri $remote_addr $http_user_agent", f"/a ::1 {BROWSER}", "/a"),
        ('"$request_uri",$http_user_agent', '"/a?ids=1,2",a,b', "/a?ids=1,2"),
        ("$request,$http_user_agent", "GET /a?ids=1,2 HTTP/1.1,a,b", "/a?ids=1,2"),
    ],
)
def test_a_url_is_never_cut_at_its_column_s_separator(open_file, columns, line, target):
    source = open_file(f"GET {line}", log_format=f"$request_method {columns}")
    if target:
        assert [source.parse(raw).request.target for _, raw in source.raw_entries()] == [target]
    else:
        assert "log the URL in quotes" in str(source.refusal())


@pytest.mark.parametrize("status", [{}, {"status": 200}], ids=["request_log", "access_log"])
def test_only_json_is_sent_without_a_logged_type(open_file, read, status):
    write = {"method": "POST", "path": "/a?b=1"} | status
    log = json_lines(*(write | {"request_body": body} for body in ('{"n": 1}', "n=1", "{}\n{}")))
    typed, *others = read(log)
    assert (header(typed.request.headers, "content-type"), typed.request.body) == ("application/json", b'{"n": 1}')
    assert list(map(is_sent, others)) == [False, False]
    assert "Content-Type (taken as JSON" in " ".join(open_file(log).survey.recognition().unknown)


def test_a_file_may_show_that_there_was_no_type(read):
    entries = read('"POST /a HTTP/1.1" "-" "{}"', log_format='"$request" "$content_type" "$request_body"')
    entries += read(json_lines({"method": "POST", "path": "/a", "body": "{}"}))
    assert [(entry.request.headers, entry.request.body) for entry in entries] == [
        ([("Content-Length", "2")], b"{}")
    ] * 2


@pytest.mark.parametrize(
    ("server", "client"),
    [
        ({"kind": "SpanKind.SERVER"}, {"kind": "SpanKind.CLIENT"}),
        ({"span.kind": "server"}, {"span.kind": "client"}),
        ({"SpanKind": "SPAN_KIND_SERVER"}, {"SpanKind": "SPAN_KIND_CLIENT"}),
        ({"kind": 2}, {"kind": 3}),
        ({"kind": 1, "traceId": "a", "id": "b", "duration": 1}, {"kind": 2, "traceId": "a", "id": "b", "duration": 1}),
    ],
)
def test_a_client_span_is_not_a_request(open_file, read, server, client):
    received, made = read(json_lines(SPAN | server, SPAN | client))
    assert (received.request.target, made) == ("/a", (2, "not_http"))
    assert "not a server span" in str(open_file(json_lines(SPAN | client)).refusal())


def test_a_kind_outside_a_span_means_nothing(read):
    assert read(json_lines(PLAIN | {"kind": "client"}))[0].request.target == "/a"


@pytest.mark.parametrize(
    ("keys", "target"),
    [
        ({"Path": "/app", "RequestPath": "/app/app"}, "/app/app"),
        ({"Path": "", "StatusCode": 200}, "/app"),
        ({"RequestPath": "/app/a", "StatusCode": 200}, "/app/a"),
    ],
)
def test_a_path_base_comes_before_the_path_once(read, keys, target):
    assert read(json_lines({"Method": "GET", "PathBase": "/app"} | keys))[0].request.target == target


@pytest.mark.parametrize(
    ("posted", "is_known"),
    [
        ({"qty": 0}, False),
        ({"mimeType": "", "text": "", "raw": "a=1"}, False),
        ({"text": "hello", "channel": "news"}, False),
        ({"size": 12}, False),
        ({}, True),
        ({"mimeType": "", "text": "", "params": [], "size": 0, "comment": "none"}, True),
        ({"text": "hello", "_tool": 1}, True),
    ],
)
def test_posted_data_under_other_keys_is_unknown(read, posted, is_known):
    [entry] = read(har(har_entry("http://shop.test/", "POST", postData=posted, bodySize=0)))
    assert is_sent(entry) == is_known


@pytest.mark.parametrize(
    "time",
    [
        "Fri Jan 2 03:04:05 2026",
        "Fri Jan  2 03:04:05.5 2026",
        "Fri Jan 02 04:04:05 +0100 2026",
        "Fri Jan 2 03:04:05 UTC 2026",
        "Fri, 02 Jan 2026 03:04:05 GMT",
    ],
)
def test_a_time_that_begins_with_the_weekday(read, time):
    entries = read(json_lines(PLAIN | {"time": time})) + read(f'::1 - - [{time}] "GET /a HTTP/1.1" 200 1')
    assert [int(entry.time) for entry in entries] == [1767323045] * 2
