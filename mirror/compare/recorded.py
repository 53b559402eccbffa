"""Compares a raw reply with a recorded one, which is redacted."""

from collections.abc import Sequence
from dataclasses import replace

from mirror.compare import traits
from mirror.compare.difference import RawDifference
from mirror.compare.replies import compare
from redact import Body, RedactedResponse, Replacement, Response
from redact.places import ANY, BODY_ROOTS, Steps, parse_steps

_SIDE = "response."


def compare_recorded(
    recorded: RedactedResponse,
    replaced: Sequence[Replacement],
    same_key: bool,
    same_policy: bool,
    raw: Response,
    redacted: RedactedResponse,
    times: traits.Times,
) -> tuple[list[RawDifference], bool]:
    """The differences, with redacted values, and whether everything could be compared.

    A value is equal if it, or its pseudonym, is the recorded one.
    """
    expected = _as_reply(recorded)
    raw_differences = {difference.path: difference for difference in compare(expected, raw, times)}
    parents = {path[:-1] for path in raw_differences}
    found = []
    for each in compare(expected, _as_reply(redacted), times) if raw_differences else ():
        if each.path[0] == "cookie" and each.path in raw_differences:  # a pseudonym is long even if its cookie is not
            found.append(replace(each, traits=raw_differences[each.path].traits))
        # Under a key that redaction replaced, the raw reply differs at the key, and not at the same path.
        elif any(each.path[: end + 1] in raw_differences for end in range(len(each.path))) or (
            each.kind == "added" and each.path[:-1] in parents
        ):
            found.append(each)
    in_reply = [each for each in replaced if each.place.startswith(_SIDE)]
    # An echo of a value from the original request cannot be recognised again.
    unknown = [each for each in in_reply if not (same_key and same_policy) or each.rule == "echo"]
    places = [parse_steps(each.place.removeprefix(_SIDE)) for each in unknown]
    known = [each for each in found if traits.FRESH in each.traits or not _is_behind(each, places)]
    whole = len(known) == len(found) and all(each.how == "pseudonym" for each in in_reply)
    before, after = recorded.body or Body(""), redacted.body or Body("")
    if recorded.status == raw.status and (before.omitted or after.omitted):
        if (before.omitted and not (same_key and before.digest)) or (after.omitted and not after.digest):
            whole = False
        elif before.digest != after.digest:
            known.append(RawDifference("value", ("body",)))
    return known, whole


def _as_reply(reply: RedactedResponse) -> Response:
    body = reply.body or Body("")
    data = body if body.omitted else body.decoded()
    headers = [pair for pair in reply.headers if pair[0].lower() != "content-encoding"]
    return Response(reply.status, headers, data, reply.trailers)


def _is_behind(difference: RawDifference, places: list[Steps]) -> bool:
    steps = difference.steps
    for place in places:
        if steps == ("body",) and place[0] in BODY_ROOTS:
            return True
        if all(wanted in (step, ANY) for wanted, step in zip(place, steps, strict=False)):
            if difference.kind == "value" and len(place) >= len(steps):
                return True
            if difference.kind in ("added", "removed") and place[len(steps) - 1 :] == (ANY,):
                return True
    return False
