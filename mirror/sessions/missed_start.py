"""Tells a candidate that is broken from one that never saw the login or the create which a request needs."""

from mirror.config.sessions import SessionSettings
from mirror.reasons import Reason
from mirror.sessions.names import Role
from mirror.sessions.rejection import Rejection, is_auth_failure, is_server_error
from mirror.sessions.steps import CANDIDATE, Step, StepState, Use
from mirror.sessions.store import Key, Store
from redact.model.headers import header

# The scopes of the facts that are kept about the candidate.
_PUBLIC_ROUTE = "public"  # it served the route without a credential
_ROUTE_ADMITS_USERS = "admits"  # it served the route to a login, or to a session that began on the candidate
_WORKING_CREDENTIAL = "works"  # it accepted this credential, although it did not issue it


class MissedSessionStart:
    """Explains the candidate's rejections by what it missed, for exchanges where no baseline served the request."""

    def __init__(self, settings: SessionSettings, is_redacted: bool, has_own_data: bool) -> None:
        """`is_redacted` says that credentials are pseudonyms, and `has_own_data` that the candidate is sent writes."""
        self._is_redacted = is_redacted
        self._has_own_data = has_own_data
        self._facts = Store[bool](settings.memory // 8, settings.expiry)

    def note_served(self, step: Step) -> None:
        """Learns from a request that the candidate answered as the primary did."""
        if self._is_redacted or step.reply is None:
            return
        status = step.reply.message.status
        is_success = 200 <= status < 300 or (step.is_write and status < 400)
        if not is_success:
            return
        self._facts.advance(step.primary.time)
        route = step.path_plan.route
        if step.login_name or _began_on_candidate(step):
            self._facts.put((_ROUTE_ADMITS_USERS, route), True)
        elif not step.credential:
            self._facts.put((_PUBLIC_ROUTE, route), True)
        elif not self._facts.get((_PUBLIC_ROUTE, route)):
            content_type = header(step.reply.message.headers, "content-type")
            is_api_reply = "json" in content_type or "xml" in content_type
            # A browser sends its cookies to public pages and files too, so serving those proves nothing.
            if step.is_write or is_api_reply or not header(step.request.message.headers, "cookie"):
                self._facts.put(_credential_key(step), True, is_lasting=False)

    def explain(self, step: Step, rejection: str, status: int) -> Reason | None:
        """Returns why the candidate's reply, which has this status, shows nothing about it; or None if it does."""
        fails_precondition = (step.primary_status == 304 and status == 200) or rejection == "412"
        if fails_precondition and not _sent_own_etag(step):
            return Reason.NO_BEGINNING
        if not rejection or is_server_error(rejection):
            return None
        for use in step.uses:
            if use.issued.origin.state != StepState.PENDING and _lack_explains(use, rejection):
                return use.issued.origin.reason
        if step.registration and step.registration.state != StepState.DONE:
            return step.registration.reason
        if _began_on_candidate(step):
            return None

        is_refused_login = step.is_login and _may_refuse_credential(rejection)
        is_refused_credential = bool(step.credential) and is_auth_failure(rejection)
        if not (is_refused_login or is_refused_credential):
            return None
        if self._is_redacted:  # a pseudonym logs nobody in
            return Reason.NOT_EXERCISED
        admits_other_users = self._has_own_data and self._facts.get((_ROUTE_ADMITS_USERS, step.path_plan.route))
        if is_refused_login:
            return Reason.NO_BEGINNING if admits_other_users else None
        works_elsewhere = self._facts.get(_credential_key(step))
        return Reason.NO_BEGINNING if admits_other_users or not works_elsewhere else None


def _credential_key(step: Step) -> Key:
    return _WORKING_CREDENTIAL, str(hash(step.credential))


def _sent_own_etag(step: Step) -> bool:
    return any(use.issued.role == Role.ETAG and CANDIDATE in use.issued.target_values for use in step.uses)


def _began_on_candidate(step: Step) -> bool:
    """Whether the candidate itself registered the user who logs in, or issued the request's credential."""
    if step.login_name:
        return step.registration is not None
    if not step.uses:
        return False
    # A target also answers a cookie that it does not know with a new one, of an anonymous session. So a cookie counts
    # only if its session was seen from the start.
    return any(
        use.issued.origin.saw_session_start or use.field.steps[0] != "cookie"
        for use in step.credential_uses
        if CANDIDATE in use.issued.target_values
    )


def _lack_explains(use: Use, rejection: str) -> bool:
    """Whether the candidate has no value of its own for this one, and rejected the request as it then would."""
    if CANDIDATE in use.issued.target_values:
        return False
    if use.issued.role in (Role.CREDENTIAL, Role.CSRF):
        return _may_refuse_credential(rejection)
    return use.issued.role in (Role.ID, Role.CURSOR, Role.OTHER)


def _may_refuse_credential(rejection: str) -> bool:
    """Whether a server may answer a wrong password or token in this way. Some report it as invalid input."""
    return is_auth_failure(rejection) or rejection in ("400", "422", Rejection.FORM)
