"""Compares a raw reply with a recorded one, which is redacted."""

from collections.abc import Sequence

from mirror.compare import traits
from mirror.compare.difference import RawDifference
from mirror.compare.replies import compare
from redact import Body, RedactedResponse, Replacement, Response
from redact.places import ANY, Steps, parse_steps

_SIDE = "response."


def compare_recorded(
    recorded: RedactedResponse,
    replaced: Sequence[Replacement],
    same_key: bool,
    raw: Response,
    redacted: RedactedResponse,
    times: traits.Times,
) -> tuple[list[RawDifference], bool]:
    """The differences, with redacted values, and whether everything could be compared.

    A value is equal if it, or its pseudonym, is the recorded one.
    """
    expected = _as_reply(recorded)
    unequal_raw = {difference.path for difference in compare(expected, raw, times)}
    differences = compare(expected, _as_reply(redacted), times)
    parents = {path[:-1] for path in unequal_raw}
    # Under a key that redaction replaced, the raw reply differs at the key, and not at the same path.
    found = [
        each
        for each in differences
        if any(each.path[: end + 1] in unequal_raw for end in range(len(each.path)))
        or (each.kind == "added" and each.path[:-1] in parents)
    ]
    in_reply = [each for each in replaced if each.place.startswith(_SIDE)]
    whole = all(each.how == "pseudonym" for each in in_reply)
    if not same_key:
        places = [parse_steps(each.place.removeprefix(_SIDE)) for each in in_reply]
        known = [each for each in found if traits.FRESH in each.traits or not _is_behind(each, places)]
        found, whole = known, whole and len(known) == len(found)
    before, after = recorded.body or Body(""), redacted.body or Body("")
    if recorded.status == raw.status and (before.text is None or after.text is None):
        if (before.omitted and not (same_key and before.digest)) or (after.omitted and not after.digest):
            whole = False
        elif before.digest != after.digest:
            found.append(RawDifference("value", ("body",)))
    return found, whole


def _as_reply(reply: RedactedResponse) -> Response:
    body = reply.body or Body("")
    data = body if body.text is None else body.text.encode(body.charset or "utf-8", "replace")
    headers = [pair for pair in reply.headers if pair[0].lower() != "content-encoding"]
    return Response(reply.status, headers, data, reply.trailers)


def _is_behind(difference: RawDifference, places: list[Steps]) -> bool:
    steps = difference.steps
    for place in places:
        if all(wanted in (step, ANY) for wanted, step in zip(place, steps, strict=False)):
            if difference.kind == "value" and len(place) >= len(steps):
                return True
            if difference.kind in ("added", "removed") and place[len(steps) - 1 :] == (ANY,):
                return True
    return False
