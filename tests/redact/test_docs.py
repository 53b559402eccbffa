"""The manual's examples run."""

import shlex
import subprocess

import pytest

from mirror.config.load import load
from tests.support.docs import blocks
from tests.support.records import SECRET
from tests.support.sidecar import MIRROR


def test_the_library_s_example():
    [example] = blocks("python", "library.md")
    exec(example, names := {})
    assert names["email"] != "ann@mail.test"


@pytest.mark.parametrize("example", blocks("toml"))
def test_settings(tmp_path, example):
    (tmp_path / "a.toml").write_text(example)
    assert load(tmp_path / "a.toml", {}) != load(None, {})


@pytest.mark.parametrize("example", blocks("console"))
def test_commands(tmp_path, example):
    (tmp_path / "key").write_bytes(SECRET)
    (tmp_path / "mirror.toml").write_text(blocks("toml", "redaction-policy.md")[0])
    command, _, output = example.removeprefix("$ ").partition("\n")
    command = command.replace("| mirror", f"| MIRROR_KEY_FILE=key {shlex.join(MIRROR)}")
    assert subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True).stdout == output
