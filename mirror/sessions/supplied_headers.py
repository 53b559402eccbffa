"""Tells which of the headers that the user supplies for the targets must be withheld from a request.

A test credential stands in for a user. On an anonymous request it would hide a missing auth check. Other supplied
headers, such as a routing header or a gateway's key, go on every request. A value with a `when` goes only on the
requests that meet it.
"""

from collections.abc import Sequence

from mirror.config.settings import TargetSettings
from mirror.sessions import identity
from mirror.sessions.callers import CallerMatcher
from mirror.sessions.rejection import primary_asked_for_login
from mirror.sessions.steps import Step
from redact import Redactor
from redact.model.headers import IS_CREDENTIAL

_ALWAYS_CREDENTIALS = ("authorization", "cookie")


class SuppliedHeaders:
    """Learns from production's traffic which of the supplied headers are credentials."""

    def __init__(self, targets: Sequence[TargetSettings], redactor: Redactor | None = None) -> None:
        """It is given the `redactor` only if the requests are redacted."""
        self._conditions = [condition for target in targets for condition in target.conditions]
        self._callers = CallerMatcher(self._conditions, redactor)
        supplied = [header for target in targets for header in target.headers if not header.is_always_sent]
        self._names = {header.name.lower() for header in supplied}
        declared = {header.name.lower() for header in supplied if header.is_always_sent is False}
        self._credentials = declared.union(_ALWAYS_CREDENTIALS)
        self._sent_by_clients: set[str] = set()

    def withheld_from(self, step: Step) -> frozenset[str]:
        """Returns the lower-case names of the headers that the step's request does not get.

        It adds the keys of the conditions that the request does not meet.
        """
        if not (self._names or self._conditions):
            return frozenset()
        unmet = [condition.key for condition in self._conditions if not self._callers.meets(step, condition)]
        present = {name.lower() for name, value in step.request.message.headers if value}
        self._sent_by_clients |= present & self._names
        return frozenset(name for name in self._names if self._is_withheld(step, name, name in present)).union(unmet)

    def is_credential(self, name: str) -> bool:
        """Tells whether a header with this name, in lower case, stands for a user."""
        return name in self._credentials or (IS_CREDENTIAL[name] and name in self._sent_by_clients)

    def _is_withheld(self, step: Step, name: str, is_present: bool) -> bool:
        asked_for_login = primary_asked_for_login(step)
        was_refused = asked_for_login or step.primary_status == 403
        is_named_credential = IS_CREDENTIAL[name]
        is_sent_by_clients = name in self._sent_by_clients
        if self.is_credential(name):
            if asked_for_login:  # a credential that production refused must not become a valid one
                return True
            if is_present:
                return name == "cookie" and step.credential is None
            return was_refused or not identity.is_logged_in(step.request.message)
        # Either sign is enough where production refused a request without the header.
        return was_refused and not is_present and (is_named_credential or is_sent_by_clients)
