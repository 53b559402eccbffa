"""Tells `mirror index` which lines each request runs.

This package needs only the standard library of Python 3.9 or newer, and may be copied into an application.
"""

from .adapters import aiohttp, asgi, wsgi

__all__ = ["aiohttp", "asgi", "wsgi"]
