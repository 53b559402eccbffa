"""Works out on which routes an entry of the learned file applies, and merges the entries of two runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from mirror.config.learned import ANY_ROUTE, Entry, Rate
from mirror.decide.accepted import RouteNames
from mirror.decide.learned import best_template, is_rare, shows_absence

_MIN_ROUTES = 3  # on which noise must have shown, before it is expected on others
_MAX_COVERED_ROUTES = 3  # that an entry still lists, although one of its templates covers them
_MAX_VARIABLES = 2  # adjacent segments in which the routes of one template may differ, as in `/repos/OWNER/NAME`
_FIRST_VARIABLE = 2  # a path's first segment says what kind of thing it is, and the one before it is empty


def generalise(rates: Mapping[str, Rate], is_allowed: Callable[[str], bool], is_shared: bool) -> dict[str, Rate]:
    """Returns the routes on which a value differed, and templates for others that the run did not compare.

    `rates` has each compared route whose replies may have the place. A template is made where the value differed on
    several routes, and on more than showed it to be steady. Those are then listed too, which leaves them out.
    One route is enough for rare noise at a place that `is_shared` between routes, since its rate limits the entry.
    """
    result = {route: rate for route, rate in rates.items() if rate.differed}
    min_routes = 1 if is_shared and len(rates) > len(result) and is_rare(_pool(rates.values())) else _MIN_ROUTES
    if len(result) < min_routes:
        return result
    members: dict[str, list[str]] = defaultdict(list)
    for route in rates:
        for template in _templates_of(route):
            members[template].append(route)
    uncovered = set(result)
    for template in sorted(members, key=lambda template: (template != ANY_ROUTE, template.count("{"), template)):
        noisy = [route for route in members[template] if rates[route].differed]
        if len(uncovered.intersection(noisy)) < min_routes or template in rates or not is_allowed(template):
            continue
        pooled = _pool(rates[route] for route in noisy)
        quiet = [route for route in members[template] if not rates[route].differed]
        steady = {route: rates[route] for route in quiet if shows_absence(pooled, rates[route].compared)}
        if len(noisy) > len(steady):
            result |= steady
            result[template] = _pool(rates[route] for route in members[template] if route not in steady)
            uncovered.difference_update(noisy)
    return result


def merge(old: Entry, new: Entry) -> Entry:
    """Returns an entry that excuses what either of two for the same signature does. Merging again changes nothing."""
    routes = {}
    for route in {*old.routes, *new.routes}:
        rates = filter(None, (_rate_on(entry.routes, route) for entry in (old, new)))
        highest = max(rates, key=lambda rate: (rate.share, rate.compared))
        listed = [entry.routes[route] for entry in (old, new) if route in entry.routes]
        if highest in listed:  # or else a template says it
            routes[route] = highest
    return replace(
        old,
        routes=routes,
        steady_elements=tuple(sorted(set(old.steady_elements).intersection(new.steady_elements))),
        signs=tuple(sorted({*old.signs, *new.signs})),
        replay_spot=new.replay_spot or old.replay_spot,
    )


def shorten(entry: Entry) -> Entry:
    """Leaves out all but the busiest of the routes for which one of the entry's templates says the same."""
    templates = {route: rate for route, rate in entry.routes.items() if route == ANY_ROUTE or "{name}" in route}
    covered = []
    for route, rate in entry.routes.items():
        if rate.differed and route not in templates:
            wider = _rate_on(templates, route)
            if wider and wider.differed and not is_rare(wider) and not is_rare(rate):
                covered.append(route)
    covered.sort(key=lambda route: (-entry.routes[route].compared, route))
    dropped = set(covered[_MAX_COVERED_ROUTES:])
    return replace(entry, routes={route: rate for route, rate in entry.routes.items() if route not in dropped})


def excuses_more(old: Entry, merged: Entry) -> bool:
    """Returns whether merging has given an entry a further route, element or sign, or has raised its limit."""
    for route, rate in merged.routes.items():
        before = _rate_on(old.routes, route)
        if rate.differed and (before is None or not before.differed or (is_rare(before) and rate.share > before.share)):
            return True
    return (merged.steady_elements, merged.signs) != (old.steady_elements, old.signs)


def _rate_on(routes: Mapping[str, Rate], route: str) -> Rate | None:
    template = best_template(routes, RouteNames(route, route))
    return None if template is None else routes[template]


def _pool(rates: Iterable[Rate]) -> Rate:
    differed, compared = zip(*rates, strict=True)
    return Rate(sum(differed), sum(compared))


def _templates_of(route: str) -> Iterator[str]:
    """Yields `*`, and the route with `{name}` for one of its segments, or for several in a row."""
    yield ANY_ROUTE
    path, separator, operation = route.partition("#")
    parts = path.split("/")
    templates = {
        "/".join([*parts[:start], *["{name}"] * width, *parts[start + width :]]) + separator + operation
        for width in range(1, _MAX_VARIABLES + 1)
        for start in range(_FIRST_VARIABLE, len(parts) - width + 1)
    }
    yield from templates
