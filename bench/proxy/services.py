"""The traffic's kinds, and nginx as the primary and the candidate of each. No two replies are alike."""

import json
from pathlib import Path
from typing import NamedTuple

from bench import servers


class Traffic(NamedTuple):
    name: str
    method: str = "GET"
    orders: int = 1  # in a reply, of 1 KB each
    is_packed: bool = False
    is_noisy: bool = False
    differs: bool = False
    rate: int = 1000  # requests a second, when paced


KINDS = (
    Traffic("1 KB"),
    Traffic("100 KB", orders=100, rate=50),
    Traffic("POST", method="POST", rate=300),
    Traffic("gzip", is_packed=True),
    Traffic("noisy field", is_noisy=True, rate=500),
    Traffic("always differs", differs=True, rate=500),
)


def _order(number: int, status: str, is_noisy: bool) -> str:
    person = f"{chr(97 + number // 26)}{chr(97 + number % 26)}${{http_x_request_id}}"
    item = {"title": "Stainless steel kettle, 1.7 litres", "quantity": 2, "price": 39.5}
    order = {
        "id": "NUMBER",
        "status": status,
        "customer": {"email": f"{person}@mail.test", "first_name": "Ann", "last_name": f"M{person}", "tier": "gold"},
        "items": [{"sku": f"SKU-{each:04}", **item} for each in range(8)],
        "created_at": "2024-03-01T09:30:00.${number}Z",
    }
    return json.dumps(order | ({"request_id": "$request_id"} if is_noisy else {})).replace('"NUMBER"', "$number")


def service(folder: Path, port: int, core: int, traffic: Traffic = KINDS[0], is_candidate: bool = False):
    status = "held" if traffic.differs and is_candidate else "shipped"
    orders = "".join(f"set $order{n} '{_order(n, status, traffic.is_noisy)}';" for n in range(traffic.orders))
    body = "$order0" if traffic.orders == 1 else f"[{', '.join(f'$order{n}' for n in range(traffic.orders))}]"
    packing = "gzip on; gzip_types application/json;" * traffic.is_packed
    numbers = r"variables_hash_max_size 4096; map $uri $number { ~/(\d+) $1; default 0; }"
    return servers.nginx(
        folder, port, core, numbers, f"{packing} default_type application/json; {orders} return 200 '{body}';"
    )
