"""This is the shop's checkout service. The demo runs copies of this file, one changed as by a pull request."""

import socket
from dataclasses import dataclass

from aiohttp import web

from mirror import middleware

POSTAGE = 490


@dataclass
class Cart:
    goods: int  # cents
    voucher: int
    is_abroad: bool = False


def load(number: int) -> Cart:
    return Cart(goods=900 + number * 37 % 9000, voucher=905 if number % 3 == 1 else 0)


def total(cart: Cart) -> int:
    due = cart.goods - cart.voucher
    if due < 0:
        return POSTAGE
    if cart.is_abroad:
        return due + 3 * POSTAGE
    return due + POSTAGE


async def show(request: web.Request) -> web.Response:
    return web.json_response({"total": total(load(int(request.match_info["number"])))})


if __name__ == "__main__":
    application = web.Application()
    application.add_routes([web.get(r"/carts/{number:\d+}", show)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(middleware.aiohttp(application), sock=listener, print=None, access_log=None)
