"""Redacts secrets and personal data from HTTP traffic, and leaves it fit to replay and compare.

The names exported here are public. The modules are not.
"""

from redact.engine.kinds import PUBLIC_KINDS
from redact.engine.logins import LoginMemory
from redact.engine.policy import Policy, Rule
from redact.engine.readable import is_search_field
from redact.engine.recorded import Recording
from redact.engine.redactor import FoundValues, Redactor, ShortKey, UserName
from redact.model.messages import (
    Body,
    RedactedExchange,
    RedactedRequest,
    RedactedResponse,
    RedactedText,
    Replacement,
    Request,
    Response,
)
from redact.pseudonyms import SCHEME
from redact.pseudonyms.key import Key
from redact.pseudonyms.words import holds_pseudonym, is_pseudonym

__all__ = [
    "PUBLIC_KINDS",
    "SCHEME",
    "Body",
    "FoundValues",
    "Key",
    "LoginMemory",
    "Policy",
    "Recording",
    "RedactedExchange",
    "RedactedRequest",
    "RedactedResponse",
    "RedactedText",
    "Redactor",
    "Replacement",
    "Request",
    "Response",
    "Rule",
    "ShortKey",
    "UserName",
    "holds_pseudonym",
    "is_pseudonym",
    "is_search_field",
]
