"""Decides whether a replay has compared enough for a pass."""

from mirror.capture.manifest import Coverage


def describe_uncompared_lines(coverage: Coverage | None) -> str:
    """Counts the changed lines that only requests which were not compared reach. No replay passes with any."""
    if not (coverage and coverage.lines and coverage.lines.unsent):
        return ""
    count = sum(last - first + 1 for file in coverage.lines.unsent for first, last in file.lines)
    return f"{count} of {coverage.lines.total} changed lines reached by no compared request"


def find_shortfall(coverage: Coverage | None, is_unread: bool) -> str:
    """Returns what a replay that its budget cut short did not get to, or "" if it may pass.

    With a diff and an index, it must have compared each changed line that the traffic reaches. Where those cannot
    vouch for the whole change, it must have compared each route.
    """
    if coverage is None or is_unread:
        return "the budget ended before the whole capture was read"
    lines = coverage.lines
    if lines and lines.is_indexed:
        if unsent := describe_uncompared_lines(coverage):
            return f"the budget ended with {unsent}"
        if (lines.covered or lines.unsure) and not lines.untraced:
            return ""
    routes = coverage.routes
    if routes.covered < routes.total:
        return f"the budget ended with {routes.total - routes.covered} of {routes.total} routes not compared"
    return ""
