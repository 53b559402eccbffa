"""Redacts secrets and personal data from HTTP traffic, and leaves it fit to replay and compare.

The names exported here are public. The modules are not.
"""

from redact.key import Key
from redact.messages import (
    Body,
    RedactedExchange,
    RedactedRequest,
    RedactedResponse,
    RedactedText,
    Replacement,
    Request,
    Response,
)
from redact.policy import Policy, Rule
from redact.redactor import Redactor

__all__ = [
    "Body",
    "Key",
    "Policy",
    "RedactedExchange",
    "RedactedRequest",
    "RedactedResponse",
    "RedactedText",
    "Redactor",
    "Replacement",
    "Request",
    "Response",
    "Rule",
]
