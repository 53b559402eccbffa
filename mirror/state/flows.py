"""Follows values from replies into later requests, which tells a request's session and what it needs."""

import re
from collections.abc import Iterator

from mirror.capture.answers import Answer
from mirror.capture.operations import operation_of
from mirror.config.sessions import SessionSettings
from mirror.state import issuing, names, sessions
from mirror.state.fields import Field, Fields
from mirror.state.names import Role
from mirror.state.scopes import Scopes
from mirror.state.steps import Fate, Issued, Origin, Step
from mirror.state.store import Store
from redact import Request
from redact.routes import segments

_LOGIN = "LOGIN"  # the scope of users' names
_LOGGING_IN = re.compile(r"(?i)log.?[io]n|sign.?in|token|session|authenticat|auth\Z|password")
_REGISTERING = re.compile(r"(?i)regist|sign.?up")
_MAX_ISSUED = 1000  # by one reply
_MAX_NEEDS = 32
_MAX_UNCLAIMED = 100


class Flows:
    def __init__(self, settings: SessionSettings) -> None:
        self._settings = settings
        self.scopes = Scopes(settings.pairs)
        self.issued = Store[Issued](settings.memory, settings.expiry)
        self._unclaimed: dict[str, Origin] = {}

    def note(self, record_id: str, request: Request, source: Answer, is_write: bool, is_allowed: bool) -> Step:
        """For every exchange in its order, sent or not."""
        self.issued.advance(source.time)
        fields, path = Fields(request), segments(request.target)
        operation = operation_of(fields.text, request.target)
        about = names.nouns_of_path([operation] if operation else path)[: 1 if operation else None]
        step = Step(
            Origin(record_id), fields, path, about, source, Fields(source.reply) if source.reply else None, is_write
        )
        self.scopes.note_path(step)
        configured = (each.text for place in self._settings.by for each in fields if step.is_at(place, each, "request"))
        step.credential = next(configured, None) or sessions.credential(request)
        step.login = sessions.login(fields) if is_write else None
        uses = list(self.scopes.uses(step, fields, "request", self.issued))
        step.uses = [use for use in uses if use.field.steps != ("header", "referer")]
        step.referred = [use for use in uses if use.field.steps == ("header", "referer")]
        step.needs = [use.issued.origin.id for use in step.uses]
        if step.login:
            self._note_account(step)
        step.origin.is_whole = (
            bool(step.login) or not step.credential or any(use.issued.origin.is_whole for use in step.proofs)
        )
        self._issue(step, is_allowed)
        step.needs = list(dict.fromkeys(step.needs))[:_MAX_NEEDS]
        step.origin.session = next(filter(None, self._sessions(step)), None)
        return step

    def _note_account(self, step: Step) -> None:
        key = (_LOGIN, step.login or "")
        if _LOGGING_IN.search("/".join([*step.path, *step.about])) and not _REGISTERING.search("/".join(step.path)):
            step.account = registered.origin if (registered := self.issued.get(key)) else None
            step.needs += [step.account.id] if step.account else []
        elif 0 < step.status < 400:
            step.is_registration = True
            self.issued.put(key, Issued(key, Role.CREDENTIAL, step.origin))

    def _issue(self, step: Step, is_allowed: bool) -> None:
        if step.reply is None:
            return
        found = dict(issuing.issued(step, step.reply, self._unclaimed))
        if self._settings.pairs:
            found |= {field: Role.ID for field in step.reply if field.text and self.scopes.added(step, field)}
        for field, role in list(found.items())[:_MAX_ISSUED]:
            if issued := self.scopes.issue(step, field, role):
                self._keep(step, field, issued)
        if not step.is_write:
            makers = (
                self._unclaimed.get(thing)
                for each, issued in step.issues
                if issued.role == Role.ID
                for thing in names.things(each, step.about)
            )
            step.needs += [maker.id for maker in makers if maker]
        elif step.status < 400:
            self._note_write(step, is_allowed and Role.ID not in found.values())

    def _keep(self, step: Step, field: Field, issued: Issued) -> None:
        known = self.issued.get(issued.key)
        if known and known.origin is step.origin:
            step.issues.append((field, known))
            return
        if known and issued.role in issuing.TOKENS:
            if known.origin.fate in (Fate.PENDING, Fate.DONE) and (
                step.login is None or issued.role != Role.CREDENTIAL
            ):
                step.issues.append((field, known))
                return
        elif known and not (known.is_gone or (step.status == 201 and issued.key[0])):
            return  # it is not new, so a target that gives another value is wrong
        if known:
            issued.previous, known.previous = known, None
        self.issued.put(issued.key, issued, step.is_write or issued.role in (Role.CREDENTIAL, Role.ID))
        step.issues.append((field, issued))

    def _note_write(self, step: Step, made_no_id: bool) -> None:
        path = "/".join(step.path)
        if step.method == "DELETE" or re.search("delete|remove|destroy", path):
            for use in [use for use in step.uses if use.field.steps[0] == "path"][-1:]:
                use.issued.is_gone = True
        elif made_no_id and step.method == "POST" and (step.is_registration or not step.login):
            self._unclaimed |= {noun: step.origin for noun in step.about[:1] if len(self._unclaimed) < _MAX_UNCLAIMED}

    def _sessions(self, step: Step) -> Iterator[str | None]:
        """What may name the session, the surest first. A token keeps the session of the exchange that issued it."""
        yield from (use.issued.origin.session for use in step.proofs)
        yield step.credential
        for role in (Role.CSRF, Role.CREDENTIAL):
            yield from (use.issued.origin.session for use in step.uses if use.issued.role == role)
        yield step.account.session if step.account else step.login
        yield from (use.issued.origin.session for use in step.uses if use.issued.role in (Role.ID, Role.CURSOR))
        for role in (Role.CREDENTIAL, Role.CSRF, Role.COOKIE):
            yield from (
                each.key[1] for _, each in step.issues if each.role == role and names.is_distinctive(each.key[1])
            )
        yield step.origin.id if any(each.role != Role.ETAG for _, each in step.issues) else None
