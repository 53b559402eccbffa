import gzip
import json
import os
import pty
import secrets
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.files import gor, har, har_entry, imported, json_lines, log_line
from tests.support.http import reply, request
from tests.support.sidecar import MIRROR, counts, mirror, mirror_json, read_records, repro_command

pytestmark = pytest.mark.long

SAMPLES = Path(os.environ.get("SAMPLES") or Path(__file__).parents[3] / "shared/samples")
TWO_HOSTS = har(har_entry(), har_entry(), har_entry("https://cdn.test:8443/app.js"))


def refusal(tmp_path, data, *flags):
    (tmp_path / "file").write_bytes(data)
    result = mirror("import", "file", "--dir", "out", *flags, cwd=tmp_path)
    assert (result.returncode, list(tmp_path.glob("out/*"))) == (2, [])
    return result.stderr


@pytest.mark.parametrize("file_format", ["har", "gor", "log", "plain"])
def test_nothing_sensitive_is_written_or_quoted(tmp_path, file_format):
    token = secrets.token_hex(20)
    email = "carla.mendes@mail.test"
    target = f"/users?email={email}&token={token}"
    header = f"Authorization: Bearer {token}"
    data = {
        "har": har(har_entry(f"https://shop.test{target}", "GET", header, text=email), {"request": {"url": [email]}}),
        "gor": gor(1, 0xCB007109, request(f"GET {target}", header)) + gor(1, 2, f"{email}\r\n\r\n".encode()),
        "log": log_line(f"GET {target} HTTP/1.1") + email.encode(),
        "plain": json_lines({"path": target, "body": {"password": token}}, {"path": "/", "headers": {email: token}}),
    }[file_format]
    summary, _, warnings = imported(tmp_path, data)
    assert (summary["imported"], summary["reasons"]) == (1, {"malformed": 1})
    assert f"file, line {summary['problems'][0]['line']}, is skipped" in warnings
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir()) + warnings + str(summary)
    assert [secret for secret in (token, "carla", "203.0.113.9", "cb007109") if secret in written] == []


@pytest.mark.parametrize(
    "data",
    [b"", b"name,age\nann,3\n", b'{"users": []}', b"\x89PNG\0\0" * 9, gzip.compress(b"ann", mtime=0)],
    ids=range(5),
)
def test_a_file_in_no_format_gets_their_names(tmp_path, data):
    message = refusal(tmp_path, data)
    assert all(name in message for name in ("HAR", "GoReplay", "access log", "request log"))
    assert "ann" not in message


def test_several_hosts_need_a_choice(tmp_path):
    assert "shop.test (2), cdn.test:8443 (1)" in refusal(tmp_path, TWO_HOSTS)
    assert "it has shop.test" in refusal(tmp_path, TWO_HOSTS, "--host", "other.test")
    expected = {"SHOP.test": 2, "cdn.test": 1, "https://cdn.test:8443/": 1, "*": 3}
    for number, (host, count) in enumerate(expected.items()):
        assert imported(tmp_path / str(number), TWO_HOSTS, "--host", host)[0]["imported"] == count
    assert imported(tmp_path / "log", log_line(), "--host", "shop.test")[1][0]["origin"] == "shop.test"


def test_on_a_terminal_it_asks_and_shows_progress(tmp_path):
    (tmp_path / "file").write_bytes(TWO_HOSTS)
    ours, theirs = pty.openpty()
    os.write(ours, b"2\n")
    subprocess.run(
        [*MIRROR, "import", "file"],
        cwd=tmp_path,
        stdin=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        timeout=60,
        check=True,
    )
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "Which?" in shown
    assert "[####" in shown
    assert [record["request"]["target"] for record in read_records(tmp_path / "captures")] == ["/app.js"]


def test_hosts_in_a_column_that_is_not_read_need_a_format_string(tmp_path):
    data = b"".join(log_line(rest=f' "-" "curl/8.5" {host}') for host in ("shop.test", "blog.test"))
    assert "name that column $host in --log-format" in refusal(tmp_path, data, "--host", "shop.test")
    assert imported(tmp_path / "all", data, "--host", "*")[0]["imported"] == 2
    log_format = '$remote_addr - $remote_user [$time_local] "$request" $status $bytes "$referer" "$agent" $host'
    summary, _, _ = imported(tmp_path / "one", data, "--host", "shop.test", "--log-format", log_format)
    assert (summary["imported"], summary["reasons"]) == (1, {"other_host": 1})


def test_a_dry_run_says_what_was_recognised_and_writes_nothing(tmp_path):
    entry = {"verb": "DELETE", "at": "/users?email=carla.mendes@mail.test", "status": 204, "took": 3}
    (tmp_path / "file").write_bytes(json_lines(entry) * 1001)
    flags = "file", "--dry-run", "--log-key", "target=at"
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    shown = mirror("import", *flags, cwd=tmp_path, env=env).stdout
    assert "1000 read" in shown
    assert "read: target=at, method=verb, status=status\n  not read: took\n" in shown
    assert "never sent, since a part is unknown or too large: 1000 requests" in shown
    assert (shown.count("DELETE /users?email="), "carla" in shown) == (5, False)
    [summary] = json.loads(mirror("import", *flags, "--format", "json", cwd=tmp_path, env=env).stdout)["files"]
    assert (summary["log"]["unknown"], len(summary["requests"])) == (
        ["host", "other headers", "body", "time"],
        5,
    )
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_replay_takes_a_format_string_and_ignores_the_format_of_its_own_log(tmp_path, upstream):
    (tmp_path / "file").write_text("GET|/a?b=1|200\n")
    (tmp_path / "other").write_bytes(log_line())
    server = upstream(reply({"ok": True}))
    flags = "--candidate", server.url, "--baseline", server.url
    mirror_json("replay", "file", *flags, "--log-format", "$request_method|$request_uri|$status", cwd=tmp_path)
    mirror_json("replay", "other", *flags, cwd=tmp_path, env={"MIRROR_LOG_FORMAT": "json"})
    assert {seen.target for seen in server.requests} >= {"/a?b=1", "/orders/1"}


def test_a_finding_s_repro_command_reads_the_log_as_the_replay_did(tmp_path, upstream):
    (tmp_path / "file").write_text("GET /a shop.test\nGET /b blog.test\n")
    targets = "--candidate", upstream(reply({"n": "1"})).url, "--baseline", upstream(reply({"n": 1})).url
    reading = "--log-format", "$request_method $request_uri $site", "--log-key", "host=site", "--host", "shop.test"
    report = mirror_json("replay", "file", *targets, *reading, cwd=tmp_path)
    result = mirror(*shlex.split(repro_command(report))[1:], cwd=tmp_path)
    assert result.returncode == 1, result.stderr


def test_a_host_in_front_of_the_time_is_not_passed_over(tmp_path):
    data = b"".join(log_line().replace(b" - ", b" %b " % host) for host in (b"shop.test", b"blog.test"))
    assert "name that column $host" in refusal(tmp_path, data, "--host", "shop.test")
    users = b"".join(log_line().replace(b"ann", name) for name in (b"ann.lee", b"bo.park"))
    assert imported(tmp_path / "users", users, "--host", "shop.test")[0]["imported"] == 2


def test_a_log_that_is_imported_again_after_it_has_grown_counts_once(tmp_path):
    for lines in (2, 3):
        assert mirror("import", "-", input=(log_line() * lines).decode(), cwd=tmp_path).returncode == 0
    assert mirror_json("report", "captures", cwd=tmp_path)["counts"]["seen"] == 3


def test_two_servers_logs_that_begin_alike_both_count(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(log_line() * 2)
    assert mirror("import", "a", "b", cwd=tmp_path).returncode == 0
    assert mirror_json("report", "captures", cwd=tmp_path)["counts"]["seen"] == 4


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are not here: set SAMPLES")
@pytest.mark.parametrize("name", ["firefox.har", "with-bom.har"])
def test_browsers_own_files_import_whole(tmp_path, name):
    data = (SAMPLES / "har" / name).read_bytes()
    _, records, warnings = imported(tmp_path, data, "--host", "*")
    statuses = [entry["response"]["status"] for entry in json.loads(data)["log"]["entries"]]
    assert ([record["response"]["status"] for record in records], warnings) == (statuses, "")


def test_replay_takes_a_har_file_follows_its_login_and_writes_nothing_raw(tmp_path, upstream):
    recorded = secrets.token_hex(16)
    issued = secrets.token_hex(16)
    posted = {"mimeType": "application/json", "text": '{"user": "ann", "password": "x"}'}
    login = har_entry("http://shop.test/login", "POST", text=json.dumps({"token": recorded}), postData=posted)
    read = har_entry("http://shop.test/orders/1", "GET", f"Authorization: Bearer {recorded}")
    (tmp_path / "a.har").write_bytes(har(login, read, {}))

    def answer(seen):
        is_known = seen.get("authorization") == f"Bearer {issued}"
        return (
            reply({"token": issued}) if seen.method == "POST" else reply({"ok": True}, status=200 if is_known else 401)
        )

    (tmp_path / "tmp").mkdir()
    flags = "--candidate", upstream(answer).url, "--allow-writes", "*", "--route", "/orders/*", "--dir", "out"
    report = mirror_json("replay", "a.har", *flags, cwd=tmp_path, env={"TMPDIR": str(tmp_path / "tmp")})
    assert counts(report) == {"matched": 1, "skipped.unreadable": 1}
    assert recorded not in str(read_records(tmp_path / "out"))
    assert not list((tmp_path / "tmp").iterdir())


def test_traffic_with_no_replies_needs_a_baseline(tmp_path, upstream):
    imported(tmp_path, log_line() + log_line("GET /orders/2") + log_line("POST /orders"))
    (tmp_path / "a.gor").write_bytes(gor(1, 1, request()))
    candidate = upstream(lambda seen: reply({"ok": "2" in seen.target}))
    baseline = upstream(reply({"ok": True}))
    for path in ("file", "out", "a.gor"):
        result = mirror("replay", path, "--candidate", candidate.url, cwd=tmp_path)
        assert (result.returncode, "--baseline" in result.stderr, candidate.requests) == (2, True, [])
    flags = "--candidate", candidate.url, "--baseline", baseline.url, "--allow-writes", "*"
    for path in ("file", "out"):
        report = mirror_json("replay", path, *flags, cwd=tmp_path)
        assert counts(report) == {"matched": 1, "changed": 1, "skipped.body_omitted": 1}
