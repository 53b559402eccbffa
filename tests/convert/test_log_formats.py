"""Tests the known formats of access logs, and `--log-format`."""

import json

import pytest

from mirror.convert.logs.formats import TABLE
from mirror.errors import UsageError
from redact import Request
from tests.support.logs import SAMPLES, TIME

HOST = ("Host", "shop.test")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_known_format_is_recognised_and_read(open_file, name):
    sample = SAMPLES[name]
    source = open_file(sample.text)
    [entry] = [source.parse(raw) for _, raw in source.raw_entries()]
    headers = [pair for pair in (("Host", sample.host), ("User-Agent", sample.agent)) if pair[1]]
    assert entry.request == Request("GET", sample.target, headers, b"", [])
    assert (entry.reply.status, entry.time, entry.is_whole) == (200, sample.time, False)
    recognition = source.survey.recognition()
    assert (source.format, recognition.formats) == ("access log", [sample.format])
    assert ("host" in recognition.unknown, "query" in recognition.unknown) == (
        not sample.host,
        "?" not in sample.target,
    )


def test_every_format_of_the_table_has_a_sample():
    assert {log_format.name for log_format in TABLE.formats} <= {sample.format for sample in SAMPLES.values()}


def test_a_write_is_sent_only_where_the_log_shows_that_it_had_no_body(read):
    deletes = {name: read(sample.text.replace("GET", "DELETE"))[0].request for name, sample in SAMPLES.items()}
    with_size = {"traefik_json", "envoy", "envoy_json", "istio", "istio_json", "envoy_gateway"}
    assert {name for name, request in deletes.items() if request.body == b""} == with_size


@pytest.mark.parametrize(
    ("method", "status", "size", "is_known"),
    [("DELETE", 200, 11, False), ("GET", 200, 11, False), ("POST", 200, 0, True), ("DELETE", 401, 0, False)],
)
def test_a_counted_body_size_decides_unless_the_server_answered_early(read, method, status, size, is_known):
    [entry] = read(SAMPLES["envoy"].text.replace("GET", method).replace("200 - 0", f"{status} - {size}"))
    assert (entry.request.body == b"") == is_known


@pytest.mark.parametrize("name", ["combined", "envoy", "istio", "haproxy", "caddy"])
def test_a_shipper_s_prefix_or_wrapping_changes_nothing(read, name):
    line = SAMPLES[name].text
    wrapped = [f"2026-12-25T10:00:00.1Z stdout F {line}", f"[pod/web] {line}", json.dumps({"log": line}) + "\n"]
    assert [entry.request for entry in read("".join(wrapped))] == [read(line)[0].request] * 3


def test_a_line_that_was_cut_short_is_not_read_as_another_format(read):
    envoy, haproxy = SAMPLES["envoy"].text, SAMPLES["haproxy"].text
    assert read(envoy + envoy[:100])[1] == (2, "malformed")
    assert read(haproxy + haproxy.replace(" HTTP/1.1", ""))[1] == (2, "malformed")


def test_more_columns_do_not_shift_the_known_ones(read):
    start = SAMPLES["common"].entry
    other, joined = read(f'{start} "-" 0.003 "a" "b"\n{start} "-" "a""192.0.2.9"\n')
    assert (other.request.headers, joined.request.headers) == ([], [("User-Agent", "a")])


def test_lines_about_connections_are_not_requests(read):
    envoy = SAMPLES["envoy"].text
    tcp = envoy.replace(envoy.split('"')[1], "- - -").replace(" 200 ", " 0 ")
    assert read(envoy + tcp)[1] == (2, "not_http")


def test_a_backslash_is_an_escape_only_where_the_server_escapes(read):
    lines = [SAMPLES[name].text.replace("x=1", "x=\\x41#41") for name in ("combined", "envoy", "haproxy")]
    targets = [read(line)[0].request.target for line in lines]
    assert [target.partition("=")[2] for target in targets] == ["A#41%262", "\\x41#41%262", "\\x41A%262"]


def test_a_w3c_log_may_change_its_fields(read):
    log = "#Fields: cs-method cs-uri\nGET /a\nGET\n#Fields: cs-uri cs-method\n/b HEAD\n"
    first, short, second = read(log)
    assert (first.request.target, short, second.request.method) == ("/a", (3, "malformed"), "HEAD")


def test_a_route_is_not_taken_for_a_path(open_file):
    for name in ("api_gateway", "api_gateway_route_key"):
        source = open_file(SAMPLES[name].text.replace("/carts", "/carts/{id}"))
        assert (source.format, "$context.path" in str(source.refusal())) == (None, True)


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        (
            '$host $remote_addr [$time_local] "$request" $status "$request_body" $http_x_tenant',
            'shop.test ::1 [25/Dec/2026:10:00:00 +0000] "PUT /a%20b?q=\\x22 HTTP/2.0" 201 "{\\x22n\\x22: 1}" a',
        ),
        (
            "log_format main '$msec|$request_method|$scheme://$host$request_uri|'\n"
            " '$status|$http_x_tenant|$request_body';",
            "1798192800.000|PUT|https://shop.test/a%20b?q=\\x22|201|a|{\\x22n\\x22: 1}",
        ),
        (
            "$time_iso8601 $upstream_addr $request_method $uri$is_args$args $status $http_host "
            "$http_x_tenant\\t$request_body",
            "2026-12-25T10:00:00+00:00 10.0.0.1:80, 10.0.0.2:80 PUT /a\\x20b?q=\\x22 201 shop.test a\t{\\x22n\\x22: 1}",
        ),
        (
            """log_format j escape=json '{"t":$msec,"r":"$request","h":"$host","s":$status,'
            '"x":"$http_x_tenant","b":"$request_body"}';""",
            '{"t":1798192800.0,"r":"PUT /a%20b?q=\\" HTTP/1.1","h":"shop.test","s":201,"x":"a","b":"{\\"n\\": 1}"}',
        ),
    ],
    ids=["string", "directive", "parts", "json"],
)
def test_an_nginx_format_string(read, log_format, line):
    wrapped = json.dumps({"log": line + "\n"})
    entries = read(f"{line}\n2026-12-25T10:00:00.1Z stdout F {line}\n{wrapped}\nother\n", log_format=log_format)
    headers = [HOST, ("X-Tenant", "a"), ("Content-Type", "application/json"), ("Content-Length", "8")]
    request = Request("PUT", '/a%20b?q="', headers, b'{"n": 1}', [])
    assert [(entry.request, entry.time, entry.reply.status) for entry in entries[:3]] == [(request, TIME, 201)] * 3
    assert entries[3] == (4, "malformed")


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        (
            r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%{X-Tenant}i\" %D" vhost',
            'shop.test:443 ::1 - - [25/Dec/2026:10:00:00 +0000] "GET /a%23?q HTTP/1.1" 200 9 "a \\"b\\"" 12',
        ),
        (
            r"%{%Y-%m-%d %H:%M:%S}t %{Host}i %m \"%U%q\" %s 100%% %{sid}C %400,501{X-Tenant}i",
            '2026-12-25 10:00:00 shop.test GET "/a#?q" 200 100% 7 a \\"b\\"',
        ),
    ],
    ids=["directive", "parts"],
)
def test_an_apache_format_string(read, log_format, line):
    [entry] = read(line, log_format=log_format)
    assert (entry.request, entry.time) == (Request("GET", "/a%23?q", [HOST, ("X-Tenant", 'a "b"')], b"", []), TIME)


def test_the_dash_for_an_empty_query_is_no_part_of_the_path(read):
    entries = read("GET /a-\nGET /a--\nGET /a??b-\n", log_format="$request_method $uri$is_args$args")
    assert [entry.request.target for entry in entries] == ["/a", "/a-", "/a%3F?b-"]


def test_a_variable_of_your_own_can_be_given_a_part(read):
    [entry] = read("GET /a shop.test", log_format="$request_method $request_uri $site", keys=["host=$site"])
    assert entry.request.headers == [HOST]


def test_a_write_is_never_sent_without_its_query_or_with_a_part_of_its_body(read):
    without_query = read("DELETE /items 0\nGET /items -\n", log_format="$request_method $uri $content_length")
    log = "DELETE /items -\nPOST /items -\nPOST /items 0\n"
    with_query = read(log, log_format="$request_method $request_uri $content_length")
    cut = read("POST /items 9 a=1", log_format="$request_method $request_uri $content_length $request_body")
    is_sent = [entry.request.body == b"" for entry in (*without_query, *with_query)]
    assert (is_sent, cut[0].request.body.omitted) == ([False, True, True, False, True], "not_recorded")


@pytest.mark.parametrize(
    ("log_format", "message"),
    [
        ("combined", "must be an nginx or Apache format string"),
        ("$request_uri $status", "with the method"),
        ("$request $host$remote_addr", "nothing separates .host from .remote_addr"),
        ("log_format a '$request", "not closed"),
    ],
)
def test_a_bad_format_string_is_refused(open_file, log_format, message):
    with pytest.raises(UsageError, match=message):
        open_file("GET /a", log_format=log_format)


def test_a_file_that_does_not_match_the_format_string_is_refused(open_file):
    source = open_file(SAMPLES["combined"].text, log_format="$host|$request")
    assert "line 1, cannot be imported: it does not match --log-format" in str(source.refusal())


NGINX = """'$remote_addr - $remote_user [$time_local] ' # the client's part\n  '"$request" $status $body_bytes_sent'"""
APACHE = '"%h %l %u %t \\"%r\\" %>s %b"'


@pytest.mark.parametrize(
    "pasted",
    [
        f"# ours\nlog_format main {NGINX};\naccess_log access.log main;",
        f"main {NGINX}; # ours",
        """'$remote_addr - - [$time_local] "$request" $status $a$b'""",
        """'$remote_addr' '0.2.1 - - [$time_local] "$request" $status 12'""",
        APACHE,
        f"{APACHE} common",
        f"logformat {APACHE} common".replace("%t ", "%t \\\n"),
        f"CustomLog logs/access.log {APACHE}",
        "%h %l %u %t &quot;%r&quot; %s %b",
    ],
)
def test_a_format_may_be_pasted_with_what_surrounds_it(read, pasted):
    [entry] = read(SAMPLES["common"].text, log_format=pasted)
    assert (entry.request.target, entry.time) == (SAMPLES["common"].target, TIME)


@pytest.mark.parametrize("separator", "\t|,;")
def test_a_time_ends_at_any_separator(read, separator):
    for variable, time in (("$time_local", "25/Dec/2026:10:00:00 +0000"), ("$time_iso8601", "2026-12-25T10:00:00Z")):
        log_format = separator.join([variable, "$status", "$request"])
        assert read(separator.join([time, "200", "GET /a HTTP/1.1"]), log_format=log_format)[0].time == TIME


@pytest.mark.parametrize("log_format", ["{} $request_body $http_accept", "escape=none '{} $request_body'"])
def test_a_body_that_may_be_cut_needs_its_size(read, log_format):
    rest = " */*" if "accept" in log_format else ""
    log = f'"POST /a HTTP/1.1" - []{rest}\n"POST /a HTTP/1.1" 2 []{rest}\n'
    unsure, sure = read(log, log_format=log_format.format('"$request" $content_length'))
    assert (unsure.request.body.omitted, sure.request.body) == ("not_recorded", b"[]")


@pytest.mark.parametrize(
    ("line", "where"),
    [
        ("GET /a HTTP/1.1 200", "at its start"),
        ("<GET /a b HTTP/1.1 200", "at or just after its variable 5, $server_protocol"),
        ("<GET /a HTTP/1.1 200 x", "at its end"),
    ],
)
def test_a_mismatch_says_where(open_file, line, where):
    assert f"does not match --log-format {where}" in str(open_file(line, log_format="<%m %U%q %H %s").refusal())


def test_a_write_whose_client_left_has_an_unknown_body(read):
    [entry] = read(SAMPLES["envoy"].text.replace("GET", "DELETE").replace("200 - 0", "0 DC 0"))
    assert entry.request.body.omitted == "not_recorded"


def test_an_older_istio_s_host_is_read(read):
    [entry] = read(SAMPLES["envoy"].entry.replace("200 - 0", '200 - "-" "-" 0') + " outbound|80||shop - default")
    assert HOST in entry.request.headers
