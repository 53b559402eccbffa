"""Of a large body, sessions extract only the fields that can matter. The results stay those of extracting all."""

import json
import random

import pytest

from mirror.sessions import body_fields
from mirror.sessions.body_fields import BodyFields
from mirror.sessions.fields import Fields
from redact import Response
from redact.model.document import Document
from tests.support.tracking import Live, created, request

CURSORS = ("k3Jd93Lx0aPq71Zm", "Zx81Lq0Pd7aa3MnB")  # the primary's and the candidate's
ORDERS = (7, 8)
NAMES = ("id", "order_id", "order_ids", "todo_id", "next", "link", "note")
FORMS = ("{order}", '"{order}"', '"3,{order}"', '"\\/orders\\/{order}"', '"{cursor}"', '"/a?after={cursor}"', "7.5")


def page(seed, server):
    """Most values are the server's own, and some are the primary's on both."""
    rng = random.Random(seed)
    members = []
    for name in rng.sample(NAMES, 2):
        owner = server if rng.random() < 0.5 else 0
        members.append(f'"{name}": ' + rng.choice(FORMS).format(order=ORDERS[owner], cursor=CURSORS[owner]))
    text = f'{{"rows": [{{{members[0]}}}], {members[1]}, "cursor": "{CURSORS[server]}"}}'
    return Response(200, [("Content-Type", "application/json")], text.encode())


def outcomes_of_pages():
    outcomes = []
    for seed in range(40):
        live = Live()
        live(request("POST /orders", {}), *(created({"id": order}) for order in ORDERS))
        live("GET /items", page(seed, 0), page(seed, 1))
        outcomes.append((live.last, live.records[-1].record.comparison.differences))
    return outcomes


def test_a_reply_is_translated_alike_from_selected_fields_and_from_all(monkeypatch):
    from_all = outcomes_of_pages()
    monkeypatch.setattr(body_fields, "_LARGE_BODY", 0)
    assert outcomes_of_pages() == from_all
    assert 0 < sum(outcome == "equal" for outcome, _ in from_all) < len(from_all)


def test_a_long_list_whose_cursor_differs_is_not_extracted_whole(monkeypatch):
    live = Live()
    live(request("POST /orders", {}), *(created({"id": order}) for order in ORDERS))
    extract_all = BodyFields._all_slots

    def extract_small(fields, outline):
        assert len(fields.text) < 1000
        return extract_all(fields, outline)

    monkeypatch.setattr(BodyFields, "_all_slots", extract_small)
    rows = [{"id": number} for number in range(500)]
    live("GET /items", *({"items": rows, "next": cursor} for cursor in CURSORS))
    assert live.last == "equal"
    assert live(f"GET /items?after={CURSORS[0]}").target == f"/items?after={CURSORS[1]}"


def rows_as(media_type):
    rows = [{"id": number, "link": f"/items/{number}"} for number in range(100)]
    if media_type == "application/json":
        return json.dumps(rows)
    if media_type == "application/x-ndjson":
        return "\n".join(map(json.dumps, rows))
    return "<div>" + "".join('<a id="{id}" href="{link}">x</a>'.format_map(row) for row in rows) + "</div>"


@pytest.mark.parametrize("media_type", ["application/json", "application/x-ndjson", "application/xml", "text/html"])
def test_reading_stops_at_the_limit_on_fields(media_type, monkeypatch):
    def described(fields):
        return [(field.steps, field.text, field.key) for field in fields]

    text = rows_as(media_type)
    whole = BodyFields(Document(text.encode(), media_type)).all
    monkeypatch.setattr(body_fields, "MAX_FIELDS", 20)
    monkeypatch.setattr(body_fields, "_PARSED_FIRST", 1000)
    fields = Fields(Response(200, [("Content-Type", media_type)], text.encode()))
    assert described(fields.body[:-1]) == described(whole[:20])
    assert fields.body[-1].text == text
    assert "tree" not in vars(fields.in_body.document)


def test_a_token_after_the_start_of_a_very_large_page_is_found(monkeypatch):
    monkeypatch.setattr(body_fields, "_PARSED_FIRST", 1000)
    text = f'<html>{"<p>text</p>" * 300}<input name="csrf" value="{CURSORS[0]}"></html>'
    assert BodyFields(Document(text.encode(), "text/html")).all[0].text == CURSORS[0]
