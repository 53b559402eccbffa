"""Sends awkward requests through real proxies, and reads their logs. Each must come back the same, or as unknown."""

import json
import os
import shutil
import socket
import subprocess
from typing import NamedTuple

import pytest

from redact import Body
from redact.model.headers import header
from tests.support.http import Peer, chunked, reply, request
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

AGENT = 'a "b" \\x41 \xc3\xa9'
BODY = b'{"note": "\\"\xc3\xa9\\"\n"}'


class Sent(NamedTuple):
    method: str
    target: str
    body: bytes | None = None
    is_chunked: bool = False

    @property
    def data(self):
        line = f"{self.method} {self.target}"
        if self.is_chunked:
            return request(line, f"User-Agent: {AGENT}", "Transfer-Encoding: chunked") + chunked(self.body)
        return request(line, f"User-Agent: {AGENT}", body=self.body)


REQUESTS = [
    Sent("GET", "/tags/c%23/100%25/why%3F?q=a+b%26c&empty="),
    Sent("GET", "/caf%C3%A9/a%20b/%2541?x=%22"),
    Sent("GET", '/find?q="a"&path=C:\\new\\x41'),
    Sent("HEAD", "/a;v=1,2/@me:x"),
    Sent("POST", "/orders?dry=1", BODY),
    Sent("PUT", "/orders/7/lock", b""),
    Sent("DELETE", "/items", b'{"id": 7}'),
    Sent("DELETE", "/items?all=0", b'{"id": 7}', is_chunked=True),
    Sent("DELETE", "/items/7"),
]
NGINX_PARTS = '$host [$time_local] $request_method "$uri$is_args$args" $status $content_length "$request_body"'
NGINX_JSON = {name: f"${name}" for name in ("request_method", "request_uri", "status", "body_bytes_sent", "host")}
NGINX_JSON |= {name: f"${name}" for name in ("http_user_agent", "content_length", "request_body", "msec")}


def nginx(folder, port, upstream, log_format=None):
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    log = f"log_format own {log_format}; access_log log own;" if log_format else "access_log log;"
    server = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}"
    (folder / "conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {paths} {log} {server} }}"
    )
    return ["nginx", "-p", folder, "-c", "conf"]


def traefik(folder, port, upstream, log_format):
    routers = {"all": {"rule": "PathPrefix(`/`)", "service": "app"}}
    services = {"app": {"loadBalancer": {"servers": [{"url": upstream}]}}}
    (folder / "routes.yml").write_text(json.dumps({"http": {"routers": routers, "services": services}}))
    return [
        "traefik",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--entryPoints.web.address=127.0.0.1:{port}",
        "--providers.file.filename=routes.yml",
        f"--accessLog.format={log_format}",
    ]


def caddy(folder, port, upstream):
    site = f":{port} {{\nbind 127.0.0.1\nlog\nreverse_proxy {upstream}\n}}\n"
    (folder / "Caddyfile").write_text("{\nadmin off\nauto_https off\n}\n" + site)
    return ["caddy", "run"]


def haproxy(folder, port, upstream):
    timeouts = "".join(f"timeout {kind} 20s\n" for kind in ("client", "server", "connect"))
    (folder / "conf").write_text(
        f"global\nlog stdout local0\nnbthread 1\nlisten web\nmode http\nlog global\noption httplog\n{timeouts}"
        f"bind 127.0.0.1:{port}\nserver app {upstream.removeprefix('http://')}\n"
    )
    return ["haproxy", "-db", "-f", "conf"]


class Case(NamedTuple):
    server: object
    arguments: tuple
    format: str
    has: str  # which of the host and the agent the log has
    sent_writes: int  # at least; the other writes must be marked as unknown
    log_format: str = ""


CASES = {
    "nginx": Case(nginx, (), "combined", "agent", 0),
    "nginx_parts": Case(nginx, (f"'{NGINX_PARTS}'",), "--log-format", "host", 5, NGINX_PARTS),
    "nginx_json": Case(nginx, (f"escape=json '{json.dumps(NGINX_JSON)}'",), "JSON", "host agent", 5),
    "traefik": Case(traefik, ("common",), "Traefik", "", 0),
    "traefik_json": Case(traefik, ("json",), "Traefik", "host", 2),
    "caddy": Case(caddy, (), "Caddy", "host agent", 1),
    "haproxy": Case(haproxy, (), "HAProxy", "", 0),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(port, data):
    """Returns the reply's status, or None while the server is not listening."""
    try:
        with Peer(socket.create_connection(("127.0.0.1", port))) as client:
            return client.ask(data).status
    except ConnectionRefusedError:
        return None


@pytest.mark.parametrize("name", CASES)
def test_a_real_server_s_log_gives_the_requests_that_were_sent(name, tmp_path, cleanup, upstream, open_file):
    case = CASES[name]
    port = free_port()
    app = upstream(lambda seen: reply(b"" if seen.method == "HEAD" else b"ok"))
    command = case.server(tmp_path, port, app.url, *case.arguments)
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    log = tmp_path / "log"
    output = cleanup.enter_context(log.open("ab"))
    env = os.environ | dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    server = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    cleanup.callback(cleanup.enter_context(server).kill)
    eventually(lambda: ask(port, request("GET /ready")) == 200, timeout=60)
    assert [ask(port, sent.data) for sent in REQUESTS] == [200] * len(REQUESTS)
    eventually(lambda: sum(b"/ready" not in line and b"200" in line for line in requests_in(log)) >= len(REQUESTS))

    source = open_file(b"\n".join(requests_in(log)), log_format=case.log_format)
    assert source.survey.recognition().formats == [case.format]
    logged = [source.parse(raw).request for _, raw in source.raw_entries()]
    by_line = {(found.method, found.target): found for found in logged if found.target != "/ready"}
    assert by_line.keys() == {(sent.method, sent.target) for sent in REQUESTS}
    sent_writes = 0
    for sent in REQUESTS:
        found = by_line[sent.method, sent.target]
        assert header(found.headers, "host") == ("shop.test" if "host" in case.has else "")
        assert header(found.headers, "user-agent") == (AGENT if "agent" in case.has else "")
        is_write = sent.method not in ("GET", "HEAD")
        if not (is_write and isinstance(found.body, Body)):
            assert found.body == (sent.body or b"")
            sent_writes += is_write
    assert sent_writes >= case.sent_writes


def requests_in(log):
    """Returns the whole lines that are about a request, since a server's other messages are in the file too."""
    lines = log.read_bytes().split(b"\n")[:-1]
    return [line for line in lines if any(sent.method.encode() in line for sent in REQUESTS)]
