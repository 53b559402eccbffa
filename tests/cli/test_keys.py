import os
from pathlib import Path

import pytest

from mirror.config.keys import read_secret
from tests.support.http import request
from tests.support.sidecar import mirror


def test_keygen_prints_a_new_key_or_writes_one_and_never_overwrites(tmp_path):
    assert len({mirror("keygen").stdout for _ in range(2)}) == 2
    key = tmp_path / "key"
    assert mirror("keygen", "--key-file", key).returncode == 0
    secret = read_secret(key)
    assert mirror("keygen", "--key-file", key).returncode == 2
    assert (read_secret(key), key.stat().st_mode & 0o777, os.listdir(tmp_path)) == (secret, 0o600, ["key"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_is_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "key").write_bytes(("ab" * 32 + "\r\n").encode(encoding))
    assert read_secret(tmp_path / "key") == b"ab" * 32


@pytest.mark.parametrize("start", [b"\x80", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"])
def test_a_key_of_bytes_that_are_not_text_is_used_whole(tmp_path, start):
    secret = start + b"\xdc" * 32 + b"\r\n"
    (tmp_path / "key").write_bytes(secret)
    assert read_secret(tmp_path / "key") == secret


@pytest.mark.usefixtures("without_default_key")
@pytest.mark.long
def test_the_default_key_is_made_once_in_the_state_folder(serve, upstream):
    sidecars = [serve(upstream()) for _ in range(2)]
    key = Path(os.environ["XDG_STATE_HOME"], "mirror", "key")
    for sidecar in sidecars:
        sidecar.ask(request("GET /?email=ann@mail.test"))
        assert read_secret(key) not in sidecar.written()
    assert len({sidecar.records()[0]["request"]["target"] for sidecar in sidecars}) == 1
    assert key.stat().st_mode & 0o777 == 0o600
