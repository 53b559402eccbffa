import socket
import threading

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_websocket

from tests.support.http import reply, request
from tests.support.sidecar import counts

OFFER = request("GET /ws", "Connection: keep-alive, Upgrade", "Upgrade: websocket")
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"


def test_a_real_websocket_passes_and_is_not_mirrored(serve, upstream):
    def echo(connection):
        for message in connection:
            connection.send(message)

    candidate = upstream()
    with serve_websocket(echo, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sidecar = serve(f"http://127.0.0.1:{server.socket.getsockname()[1]}", candidate)
        with connect(sidecar.url.replace("http", "ws"), max_size=None, compression=None, proxy=None) as client:
            for message in ("héllo", bytes(range(256)) * 40_000):
                client.send(message)
                assert client.recv(10) == message
    assert (counts(sidecar.report()), candidate.connections) == ({"skipped.stream": 1}, 0)


def test_bytes_that_come_with_the_heads_and_after_a_half_close_are_tunnelled(client, primary):
    def switch(peer, _head):
        peer.send(SWITCH + b"first ")
        peer.send(peer.file.read().upper())

    primary.script = switch
    assert client.ask(OFFER + b"early ").lines == [b"Upgrade: websocket", b"Connection: Upgrade"]
    client.send(b"late")
    client.sock.shutdown(socket.SHUT_WR)
    assert client.file.read() == b"first EARLY LATE"


@pytest.mark.long
def test_a_refused_upgrade_is_not_mirrored(serve, upstream):
    sidecar = serve(upstream(reply(status=403)), upstream(reply(status=426)))
    sidecar.ask(OFFER)
    assert counts(sidecar.report()) == {"skipped.stream": 1}


def test_a_refused_upgrade_keeps_its_body_and_opens_no_tunnel(client, primary):
    primary.answer = reply(b"not for you", status=403)
    assert client.ask(OFFER).body == b"not for you"
    assert client.ask(b"raw bytes\r\n\r\n").status == 400
    assert primary.lines == ["GET /ws"]
