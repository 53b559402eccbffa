"""The library's front door."""

import hashlib
import tomllib
from collections.abc import Iterable, Sequence
from importlib import resources

from redact.echo import Echo, is_unambiguous, may_recur
from redact.key import Key
from redact.messages import RedactedExchange, Request, Response
from redact.names import Vocabulary
from redact.nodes import Outline
from redact.parts import Parts
from redact.patterns import Patterns
from redact.scan import Scan

SCHEME = 1  # of pseudonyms: a value's pseudonym changes only with this number


class Redactor:
    """Build one and keep it: it remembers its decisions per name. Use it from one thread at a time."""

    def __init__(self, key: Key) -> None:
        source = resources.files("redact").joinpath("rules.toml").read_text("utf-8")
        rules = tomllib.loads(source)
        self.key = key
        self.policy_id = hashlib.sha256(repr(rules).encode()).hexdigest()[:16]
        self._outline = Outline(Vocabulary(rules))
        self._patterns = Patterns(rules["patterns"])

    def exchange(
        self,
        request: Request,
        response: Response | None = None,
        others: Sequence[Response] = (),
        secrets: Iterable[str] = (),
    ) -> RedactedExchange:
        """Redact a request and its replies together, so that a value found in one is removed from all.

        `others` are other versions' replies to the same request. `secrets` are values known to be sensitive.
        """

        def run(echo: Echo | None) -> tuple[Scan, RedactedExchange]:
            parts = Parts(Scan(self.key, self._patterns, echo), self._outline)
            redacted = parts.request(request), parts.response(response) if response else None
            rest = [parts.response(other) for other in others]
            return parts.scan, RedactedExchange(*redacted, rest, sorted(parts.scan.replacements), parts.derive)

        scan, result = run(None)
        found = {secret: "secret" for secret in secrets if is_unambiguous(secret)} | scan.found
        return run(Echo(found))[1] if may_recur(found, scan.kept) else result
