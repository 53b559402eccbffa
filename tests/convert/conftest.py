import contextlib

import pytest

from mirror.config.load import RawSetting, load
from mirror.convert.entry import Skip
from mirror.convert.source import Source


@pytest.fixture
def open_file(tmp_path):
    """Opens data as a file to import, with the values of `--log-format` and `--log-key`."""
    with contextlib.ExitStack() as stack:

        def run(data, limit=1 << 20, log_format="", keys=()):
            (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
            flags = [RawSetting("access_log.format", log_format, ""), RawSetting("access_log.keys", list(keys), "")]
            log_settings = load(None, {}, flags).access_log
            return stack.enter_context(contextlib.closing(Source(tmp_path / "file", limit, log_settings)))

        yield run


@pytest.fixture
def read(open_file):
    """Reads a file's entries. One that is skipped comes as its line number and the reason."""

    def run(*arguments, **options):
        source = open_file(*arguments, **options)
        assert source.format, source.refusal()
        entries = [(line, source.parse(raw)) for line, raw in source.raw_entries()]
        return [(line, entry.reason) if isinstance(entry, Skip) else entry for line, entry in entries]

    return run
