"""A shop and its payment provider, as programs: `checkout.py provider`, or `checkout.py shop URL FACTOR [DELAY]`.

Each prints its URL first. The provider then prints each charge that it hears. The shop obeys `http_proxy`.
With a delay, it charges an order of `LAST_CENTS` again, so many seconds after its reply.
"""

import contextlib
import json
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAST_CENTS = 777
NEW_KEY = {"Idempotency-Key": "again"}


def provider(charge, _headers):
    print(json.dumps(charge), flush=True)
    return 200, {"id": f"ch_{uuid.uuid4().hex}", "status": "succeeded", "receipt_email": charge["receipt_email"]}


def shop(order, headers):
    provider_url, factor, *delay = sys.argv[2:]
    charge = {
        "amount": order["cents"] * int(factor),
        "card": {"number": order["card"], "cvc": order["cvc"]},
        "receipt_email": order["email"],
        "created": int(time.time()),
    }
    own = {"Content-Type": "application/json", "Idempotency-Key": str(uuid.uuid4())}
    if order["is_traced"]:
        own["baggage"] = headers.get("baggage", "")
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{provider_url}/v1/charges", json.dumps(charge).encode(), own)
        ) as reply:
            paid = json.load(reply)
    except urllib.error.URLError:
        return 502, {"paid": False}
    if delay and order["cents"] == LAST_CENTS:
        again = urllib.request.Request(f"{provider_url}/v1/charges", json.dumps(charge).encode(), own | NEW_KEY)
        threading.Timer(float(delay[0]), charge_again, [again]).start()
    return 201, {"paid": paid["status"] == "succeeded", "charge": paid["id"], "order": str(uuid.uuid4())}


def charge_again(request):
    with contextlib.suppress(urllib.error.URLError):
        urllib.request.urlopen(request).close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = {"provider": provider, "shop": shop}[sys.argv[1]](given, self.headers)
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
