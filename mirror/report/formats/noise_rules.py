"""Writes the entries of `compare.ignore` that a page offers for a finding, or for a place that was treated as noise."""

from mirror.decide.facts import NoiseReason
from mirror.report.formats.phrases import routes_to_show
from mirror.report.formats.unsettled import ignore_setting
from mirror.report.model import Finding, Noise
from mirror.report.unsettled import ignore_entries

# A rule for one of these would hide a failure, an outcome that the user named, or a whole page.
_NEVER_NOISE = ("status", "error", "timeout", "decision", "markup")
_REASONS_WITH_RULE = (NoiseReason.VARIES, NoiseReason.FRESH, NoiseReason.SHARED, NoiseReason.PAIRED)


def for_finding(finding: Finding) -> list[str]:
    """Returns the lines of TOML that ignore the finding on its routes, or none if no rule should."""
    if finding.kind in _NEVER_NOISE or finding.parts or not finding.examples:
        return []
    routes = routes_to_show(finding)
    places = finding.scope.at or [finding.place]
    return ignore_setting(
        [entry for place in places for entry in ignore_entries(place, routes, finding.examples[0].at)]
    )


def for_noise(row: Noise) -> list[str]:
    """A place in a page gets none, since the report does not say which of the elements with that name varied."""
    if row.why not in _REASONS_WITH_RULE or row.place.startswith("html:"):
        return []
    return ignore_setting(ignore_entries(row.place, row.routes, ""))
