"""Compares real services with no config and no baseline, live and in a replay."""

import pytest

from tests.support import services
from tests.support.sidecar import mirror, mirror_json

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def reports(request, serve, cleanup, tmp_path):
    def run(old, new, learns=False):
        """With `learns`, an earlier run gives the noise file for the two that are reported."""
        services.write_database(tmp_path / "shop.db")
        cache = request.config.cache.mkdir("services")
        primary, candidate = (
            cleanup.enter_context(services.running(services.install(cache, version), tmp_path))
            for version in (old, new)
        )
        paths = services.DATASETTE if old.startswith("datasette") else services.HTTPBIN
        flags = ["--learned", tmp_path / "noise.toml"] if learns else []
        if learns:
            earlier = serve(primary, candidate)
            services.visit(earlier.url, paths)
            earlier.wait_for_records(len(paths))
            earlier.stop()
            assert mirror("learn", earlier.capture, "--output", tmp_path / "noise.toml").returncode == 0
        sidecar = serve(primary, candidate)
        services.visit(sidecar.url, paths)
        sidecar.wait_for_records(len(paths))
        sidecar.stop()
        live = mirror_json("report", sidecar.capture, *flags)
        return live, mirror_json("replay", sidecar.capture, "--candidate", candidate, *flags)

    return run


def findings(report):
    return {
        " ".join([finding["kind"], finding["place"], finding["transition"]]).strip() for finding in report["findings"]
    }


@pytest.mark.parametrize(
    ("service", "unsettled"),
    [
        ("datasette==0.62", {"$.query_ms", "html:footer"}),  # timings
        ("datasette==0.65.1", {"$.query_ms", "html:footer"}),
        ("httpbin==0.10.2", set()),
        ("httpbin==0.10.3", {"body"}),  # random bytes
    ],
)
def test_two_copies_give_no_finding(reports, service, unsettled):
    for report in reports(service, service):
        assert (report["verdict"], findings(report)) == ("inconclusive" if unsettled else "pass", set())
        assert {entry["place"] for entry in report.get("unsettled", [])} == unsettled
        skipped = report["reasons"]["skipped"]
        alike = report["counts"]["matched"] + skipped.get("duplicate", 0) + skipped.get("no_evidence", 0)
        assert alike >= report["counts"]["seen"] - 3 > 40


def test_two_copies_pass_live_once_their_noise_is_learned(reports):
    live, replay = reports("datasette==0.62", "datasette==0.62", learns=True)
    assert (live["verdict"], findings(live), findings(replay)) == ("pass", set(), set())
    assert {entry["place"] for entry in live["noise"]} >= {"$.query_ms", "html:footer"}


def test_a_small_upgrade_of_datasette(reports):
    for report in reports("datasette==0.62", "datasette==0.63"):
        assert findings(report) == {
            "value $.datasette.version",
            "removed html:nav",
            "added html:nav",
            "value html:footer a",  # its title names the version
            "added body",
            "markup html:*",
        }


def test_a_large_upgrade_of_datasette(reports):
    for report in reports("datasette==0.65.1", "datasette==1.0a19"):
        assert findings(report) >= {
            "status status 200 to 302",
            "type $.rows[*] array to object",
            "added $.ok",
            "value header.link",
        }
        assert "value $.query_ms" not in findings(report)
        assert len(report["findings"]) <= 40 < report["counts"]["changed"]


def test_an_upgrade_of_httpbin(reports):
    for report in reports("httpbin==0.10.2", "httpbin==0.10.3"):
        # /bytes was mended, and /response-headers tells its own length, which the new whitespace changes.
        assert findings(report) == {"status status closed to 200", "value $.Content-Length"}
