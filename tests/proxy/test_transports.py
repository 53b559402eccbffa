"""Tests IPv6, Unix sockets and TLS, towards the client and towards the upstreams."""

import socket
import ssl

import pytest
import trustme

from tests.support.http import reply, request
from tests.support.sidecar import counts


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    return authority


def server_context(authority, name="127.0.0.1", wants_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    if wants_certificate:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def test_ipv6(serve, upstream):
    try:
        primary = upstream(address=("::1", 0))
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert serve(primary, listen="[::1]:0").ask(request()).status == 200
    assert primary.requests[0].get("x-forwarded-for") == "::1"


def test_unix_sockets_with_a_stale_file_in_the_way(serve, upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    socket.create_server(str(folder / "m"), family=socket.AF_UNIX).close()
    sidecar = serve(upstream(address=str(folder / "p")), upstream(address=str(folder / "c")), listen=f"unix:{folder}/m")
    assert sidecar.ask(request()).status == 200
    assert (counts(sidecar.report()), (folder / "m").exists()) == ({"matched": 1}, False)


@pytest.mark.parametrize(
    ("name", "wants_certificate", "settings", "status"),
    [
        ("127.0.0.1", False, "", 502),
        ("127.0.0.1", False, "verify = false", 200),
        ("127.0.0.1", False, "ca_file = '{0}/ca.pem'", 200),
        ("other.test", False, "ca_file = '{0}/ca.pem'", 502),
        ("other.test", False, "ca_file = '{0}/ca.pem'\nserver_name = 'other.test'", 200),
        ("127.0.0.1", True, "ca_file = '{0}/ca.pem'", 502),
        ("127.0.0.1", True, "ca_file = '{0}/ca.pem'\ncert_file = '{0}/cert.pem'", 200),
    ],
)
@pytest.mark.long
def test_tls_to_upstreams_is_verified(serve, upstream, authority, tmp_path, name, wants_certificate, settings, status):
    context = server_context(authority, name, wants_certificate)
    settings = settings.format(tmp_path)
    sidecar = serve(
        upstream(tls=context), upstream(tls=context), config=f"[primary]\n{settings}\n[candidate]\n{settings}"
    )
    assert sidecar.ask(request()).status == status
    assert counts(sidecar.report()) == {"matched" if status == 200 else "skipped.no_reply": 1}


@pytest.mark.long
def test_tls_on_both_sides_carries_large_bodies_and_survives_a_bad_handshake(serve, upstream, authority, tmp_path):
    primary = upstream(lambda received: reply(received.body), tls=server_context(authority))
    config = (
        f"proxy.cert_file = '{tmp_path}/cert.pem'\nproxy.max_connections = 2\nprimary.ca_file = '{tmp_path}/ca.pem'"
    )
    sidecar = serve(primary, config=config)
    for _ in range(5):
        with sidecar.connect() as plain:
            plain.send(request())
            assert b"HTTP" not in plain.file.read()
    body = bytes(range(256)) * 100_000
    with sidecar.connect(tls=ssl.create_default_context(cafile=tmp_path / "ca.pem")) as client:
        assert client.ask(request("POST /", body=body)).body == body
        assert client.ask(request("POST /", "Connection: close", body=body)).body == body
        assert client.is_closed()
    assert primary.requests[0].get("x-forwarded-proto") == "https"


@pytest.mark.parametrize("attempt", range(5))
def test_an_early_413_arrives_over_tls_too(serve, upstream, authority, tmp_path, attempt):
    def refuse(peer, _head):
        peer.exactly(attempt * 500_000)
        peer.send(reply(b"too large", status=413))

    config = f"proxy.cert_file = '{tmp_path}/cert.pem'\nprimary.ca_file = '{tmp_path}/ca.pem'"
    sidecar = serve(upstream(script=refuse, tls=server_context(authority)), config=config)
    trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    assert sidecar.ask(request("POST /", body=b"x" * 20_000_000), tls=trusting).status == 413
