"""Recognises a replayed lookup that found nothing because its key was replaced, and the places that are to blame."""

from collections import Counter
from typing import Any

from mirror.capture.record import Comparison, Difference, Record
from mirror.compare import selectors, streams, traits
from mirror.compare.difference import Aspect
from mirror.compare.options import CompareOptions
from mirror.compare.replies import Reply
from redact import RedactedResponse
from redact.model.document import Document
from redact.model.places import TEXT

_NOT_A_KEY = ("request.header", "request.cookie")  # what is replaced there says who asks, and not for what
_MAY_BE_HARMLESS = ("text", "name", "username", "file_name", "address", "postcode")  # A thing may have these too.
_NOT_BY_REDACTION = frozenset({traits.CREDENTIAL, traits.TIMED})  # these obscure an outbound call for other reasons
_MAX_WORTH_KEEPING = 4  # places of one exchange
_NOT_FOUND = (404, 410)
_ITEM_TAGS = frozenset({"li", "tr", "article", "dd"})


def found_nothing(record: Record, comparison: Comparison) -> bool:
    """Whether the request had a pseudonym, and the candidate found nothing where production found something."""
    reply = comparison.replies.get("candidate")
    if comparison.against != "recorded" or reply is None or record.response is None or record.response.status != 200:
        return False
    places = (replacement.place for replacement in record.redaction.places)
    if not any(place.startswith("request.") and not place.startswith(_NOT_A_KEY) for place in places):
        return False
    if reply.status != 200:
        return reply.status in _NOT_FOUND
    text = (reply.body.text or "") if reply.body else ""
    if text.strip() == "null":
        return True
    if _has_only_other_values(comparison):
        return False
    value = Document.from_text(text).json
    if value is None:
        return _has_lost_its_list(record.response, reply)
    if _is_empty(value):
        return any(map(_is_in_body, comparison.differences))
    has_emptied_list = any(
        difference.kind == "removed" and difference.aspect == Aspect.PRESENCE and difference.place.endswith("[*]")
        for difference in comparison.differences
    )
    return has_emptied_list and not _has_elements(value)


def _has_only_other_values(comparison: Comparison) -> bool:
    """Whether the differences alone show a body that kept its structure and is not empty, so it need not be parsed."""
    in_body = list(filter(_is_in_body, comparison.differences))
    return (
        comparison.reason is None
        and all(difference.kind == "value" and traits.WHOLE not in difference.traits for difference in in_body)
        and any(difference.actual for difference in in_body)
    )


def _is_in_body(difference: Difference) -> bool:
    return not difference.place.startswith(("header.", "cookie."))


def _has_lost_its_list(recorded: RedactedResponse, reply: RedactedResponse) -> bool:
    """Whether the recorded page, XML document or table lists something, and the candidate's has no such item left."""
    try:
        old, new = (Reply.stored(stored, 0, CompareOptions()).body for stored in (recorded, reply))
    except ValueError:  # a body that cannot be decoded
        return False
    if old.root != new.root:
        return False
    if old.root == "html":
        old_chains, new_chains = _count_chains(old.values), _count_chains(new.values)
        return any(_is_list_item(chain, old_chains[chain]) for chain in old_chains.keys() - new_chains.keys())
    if old.root == "csv":
        return bool(old.values["rows"]) and not new.values["rows"]
    return old.root == "xml" and _has_lost_records(old.values, new.values)


def _has_lost_records(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether an XML element has lost all its children of one name, and they were several or had parts."""
    for name, children in old.items():
        if not isinstance(children, list):
            continue
        if name not in new and (len(children) > 1 or children[0].keys() - {TEXT}):
            return True
        if len(children) == len(new.get(name, ())) == 1 and _has_lost_records(children[0], new[name][0]):
            return True
    return False


def _count_chains(page: streams.Streams) -> Counter[str]:
    """Counts a page's texts and links by their elements."""
    texts, links = (Counter(item[streams.CHAIN] for item in page[stream]) for stream in ("text", "link"))
    return texts | links


def _is_list_item(chain: str, count: int) -> bool:
    return count > 1 or not _ITEM_TAGS.isdisjoint(map(selectors.tag_of, chain.split(selectors.SEPARATOR)))


def _is_empty(value: Any) -> bool:
    """Whether a value holds nothing but null, zero, and empty texts, arrays and objects. `false` is an answer."""
    if isinstance(value, dict):
        return all(map(_is_empty, value.values()))
    return not value and value is not False


def _has_elements(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_elements, value.values()))
    return isinstance(value, list) and bool(value)


def worth_keeping(record: Record, comparison: Comparison, has_found_nothing: bool) -> tuple[str, ...]:
    """Returns the places whose pseudonyms may be why the exchange was not compared, if a policy may well keep them."""
    obscured = [
        difference.place
        for difference in comparison.differences
        if traits.OBSCURED in difference.traits and _NOT_BY_REDACTION.isdisjoint(difference.traits)
    ]
    if not (obscured or has_found_nothing):
        return ()
    places = {found.place for found in record.redaction.places if found.kind in _MAY_BE_HARMLESS}
    in_request = [place for place in places if place.startswith("request.") and not place.startswith(_NOT_A_KEY)]
    in_reply = [place for place in obscured if f"response.{place}" in places]
    return tuple(sorted(set(in_request or in_reply))[:_MAX_WORTH_KEEPING])
