"""Redacts secrets and personal data from HTTP traffic, and leaves it fit to replay and compare.

The names exported here are public. The modules are not.
"""

from redact.key import Key
from redact.messages import Body, RedactedExchange, RedactedRequest, RedactedResponse, Replacement, Request, Response
from redact.redactor import Redactor

__all__ = [
    "Body",
    "Key",
    "RedactedExchange",
    "RedactedRequest",
    "RedactedResponse",
    "Redactor",
    "Replacement",
    "Request",
    "Response",
]
