"""Tests how requests are grouped into routes."""

import json
import string

import pytest

from tests.support.records import compared, fold

NAMES = [first + second + "na" for first in string.ascii_lowercase for second in "aeiou"]
OPENAPI = {
    "servers": [{"url": "https://shop.test/{base}", "variables": {"base": {"default": "v1"}}}],
    "paths": {"/pets/{name}": {"get": {}}, "/pets/mine": {"get": {}}},
}


def routes(targets, **compare):
    return {row.route for row in fold([compared({}, {}, target=target) for target in targets], **compare).routes}


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["/v1/orders/1", "/v1/orders/2.json?a=1"], {"/v1/orders/{id}", "/v1/orders/{id}.json"}),
        (
            [f"/users/{name}/{page}" for name in (*NAMES, "me") for page in ("orders", "settings")],
            {f"/users/{name}/{page}" for name in ("{name}", "me") for page in ("orders", "settings")},
        ),
        ([f"/users/{name}" for name in NAMES + ["trending"] * 30], {"/users/{name}", "/users/trending"}),
        ([f"/api/{name}" for name in NAMES[:60]], {f"/api/{name}" for name in NAMES[:60]}),
        ([f"/tags/{name}" for name in NAMES[:3]], {f"/tags/{name}" for name in NAMES[:3]}),
        ([f"/users/{name}" for name in NAMES[:3]], {"/users/{name}"}),
    ],
)
def test_routes_are_inferred_from_the_traffic(targets, expected):
    assert routes(targets) == {f"GET {path}" for path in expected}


def test_patterns_come_first():
    assert routes(["/repos/a/b", "/repos/c/1"], routes=["/repos/{owner}/{repo}"]) == {"GET /repos/{owner}/{repo}"}


@pytest.mark.parametrize(
    "text",
    [json.dumps(OPENAPI), "basePath: /v1\r\npaths:\r\n  /pets/{name}:\r\n    get: {}\r\n  /pets/mine: {get: {}}"],
)
def test_routes_are_taken_from_openapi(tmp_path, text):
    (tmp_path / "api").write_text(text, "utf-8-sig")
    declared = routes(["/v1/pets/rex", "/v1/pets/mine", "/other/1"], openapi=str(tmp_path / "api"))
    assert declared == {"GET /v1/pets/{name}", "GET /v1/pets/mine", "GET /other/{id}"}


def test_one_cause_is_one_finding_whose_id_does_not_depend_on_routes():
    records = [compared({"n": 1}, {"n": None}, target=f"/{name}") for name in NAMES[:30]]
    [everywhere] = fold(records).findings
    [once] = fold(records[:1]).findings
    assert (everywhere.id, everywhere.count, len(everywhere.routes), len(everywhere.examples)) == (once.id, 30, 30, 3)


@pytest.mark.parametrize(
    ("server", "prefix"),
    [
        ({"url": "/files/v2"}, "/files/v2"),
        ({"url": "api/v3"}, "/api/v3"),
        ({"url": "./v1.2/"}, "/v1.2"),
        ({"url": "shop.test/api"}, "/api"),
        ({"url": "//shop.test:8443/api"}, "/api"),
        ({"url": "{root}/api", "variables": {"root": {"default": "https://shop.test/eu"}}}, "/eu/api"),
        ({"url": "{version}/api", "variables": {"version": {"default": "v1", "enum": ["v1", "v2"]}}}, "/v2/api"),
        (
            {
                "url": "https://{region}.shop.test/{version}",
                "variables": {"region": {"enum": NAMES}, "version": {"default": "v1", "enum": ["v1", "v2"]}},
            },
            "/v2",
        ),
    ],
)
@pytest.mark.parametrize("level", ["document", "path", "operation"])
def test_a_server_gives_a_prefix_wherever_it_is_declared(tmp_path, server, prefix, level):
    operation = {}
    item = {"get": operation}
    document = {"paths": {"/blob/{b}": item}}
    {"document": document, "path": item, "operation": operation}[level]["servers"] = [server]
    (tmp_path / "api").write_text(json.dumps(document))
    assert routes([f"{prefix}/blob/abc"], openapi=str(tmp_path / "api")) == {f"GET {prefix}/blob/{{b}}"}


def test_a_servers_variable_with_very_many_values_stays_a_variable(tmp_path):
    servers = [{"url": "/{shop}", "variables": {"shop": {"default": NAMES[0], "enum": NAMES}}}]
    (tmp_path / "api").write_text(json.dumps({"servers": servers, "paths": {"/blob/{b}": {"get": {}}}}))
    assert routes([f"/{NAMES[-1]}/blob/abc"], openapi=str(tmp_path / "api")) == {"GET /{shop}/blob/{b}"}
