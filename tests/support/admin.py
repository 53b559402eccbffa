"""A client of the admin port."""

import json
import socket
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.http import Peer, request
from tests.support.waiting import eventually

ADMIN = ("--admin", "127.0.0.1:0")


class Admin:
    def __init__(self, url):
        self.port = urlsplit(url).port
        self.url = f"http://127.0.0.1:{self.port}"

    def connect(self):
        return Peer(socket.create_connection(("127.0.0.1", self.port), 10))

    def ask(self, line, *headers, body=None, host="localhost"):
        with self.connect() as peer:
            return peer.ask(request(line, *headers, body=body).replace(b"shop.test", host.encode(), 1))

    def status(self, path):
        return self.ask(f"GET {path}").status

    def json(self, path):
        answer = self.ask(f"GET {path}")
        assert (answer.status, answer.get("content-type").split(";")[0]) == (200, "application/json"), answer.body
        return json.loads(answer.body)

    def gate(self, seen=0, query=""):
        """Once it has seen this many."""
        return eventually(lambda: (gate := self.json(f"/gate?{query}"))["counts"]["seen"] >= seen and gate, 40)

    def hook(self, path="", checksum="", **more):
        """As Flagger calls it. Gives the status and the text."""
        body = {"name": "shop", "namespace": "test", "phase": "Progressing", "checksum": checksum} | more
        answer = self.ask(f"POST /gate/flagger{path}", body=body)
        return answer.status, answer.body.decode()

    def samples(self):
        families = text_string_to_metric_families(self.ask("GET /metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """Summed over its other labels."""
        found = [
            each for each in self.samples() if each.name == f"mirror_{name}" and labels.items() <= each.labels.items()
        ]
        assert found, name
        return sum(each.value for each in found)
