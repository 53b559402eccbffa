"""The processes of a proxy benchmark, all on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

_ORDER = {
    "id": 4211,
    "status": "shipped",
    "customer": {"id": 77, "email": "ann@mail.test", "tier": "gold"},
    "items": [
        {"sku": f"SKU-{number:04}", "title": "Stainless steel kettle, 1.7 litres", "quantity": 2, "price": 39.5}
        for number in range(9)
    ],
    "created_at": "2024-03-01T09:30:00Z",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


@contextlib.contextmanager
def _running(command: Sequence[object], port: int, core: int) -> Iterator[psutil.Process]:
    with subprocess.Popen(["taskset", "-c", str(core), *map(str, command)]) as process:
        try:
            for _ in range(200):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                raise SystemExit(f"{command[0]} did not start")
            time.sleep(1.5)  # for its children
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def _nginx(folder: Path, port: int, core: int, upstreams: str, locations: str):
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = folder / f"nginx-{port}.conf"
    config.write_text(
        f"daemon off; master_process off; pid {folder}/{port}.pid; events {{ worker_connections 8192; }}"
        f"http {{ access_log off; keepalive_requests 100000000; {paths} {upstreams}"
        "proxy_http_version 1.1; proxy_set_header Connection ''; proxy_set_header Host $http_host;"
        f"server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    return _running(["nginx", "-e", folder / "nginx.log", "-c", config], port, core)


def service(folder: Path, port: int, core: int):
    """Answers every request with 1 KB of JSON."""
    return _nginx(folder, port, core, "", f"default_type application/json; return 200 '{json.dumps(_ORDER)}';")


def nginx(folder: Path, port: int, core: int, primary: int, candidate: int | None):
    pools = "".join(
        f"upstream {name} {{ server 127.0.0.1:{at}; keepalive 128; keepalive_requests 100000000; }}"
        for name, at in (("primary", primary), ("candidate", candidate))
        if at
    )
    locations = f"location / {{ {'mirror /copy;' if candidate else ''} proxy_pass http://primary; }}"
    if candidate:
        locations += "location = /copy { internal; proxy_pass http://candidate$request_uri; }"
    return _nginx(folder, port, core, pools, locations)


def mirror(folder: Path, port: int, core: int, primary: int, candidate: int | None):
    command = [sys.executable, "-m", "mirror"]
    subprocess.run([*command, "keygen", "--key-file", folder / "key"], check=True, capture_output=True)
    (folder / "mirror.toml").write_text('log.level = "error"')
    command += ["serve", "--listen", f"127.0.0.1:{port}", "--dir", folder / "capture", "--key-file", folder / "key"]
    command += ["--primary", f"http://127.0.0.1:{primary}", "--candidate", f"http://127.0.0.1:{candidate}"]
    return _running([*command, "--config", folder / "mirror.toml"], port, core)
