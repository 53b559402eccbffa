"""Reads what each target answered to a step."""

from dataclasses import dataclass

from mirror.compare.replies import are_same
from mirror.exchange import Answer, Answers
from mirror.sessions.correlation import Sample
from mirror.sessions.fields import Fields
from mirror.sessions.names import Role
from mirror.sessions.rejection import Rejection, classify_rejection
from mirror.sessions.steps import BASELINE, CANDIDATE, Step
from redact import Response


@dataclass(slots=True, repr=False)
class TargetResult:
    """One target's answer to a step, with the fields of its reply as they came."""

    answer: Answer
    reply: Fields[Response] | None
    rejection: str  # empty unless the target turned down what the primary served

    @property
    def sample(self) -> Sample | None:
        return Sample(self.reply, self.answer) if self.reply else None

    @property
    def has_failed(self) -> bool:
        return self.reply is None or self.rejection not in ("", Rejection.EMPTY)

    @property
    def took_effect(self) -> bool:
        return self.reply is not None and not self.has_failed and self.reply.message.status < 400


def target_results(step: Step, answers: Answers) -> list[TargetResult]:
    results = []
    for answer in (answers.candidate, answers.baseline):
        if answer:
            reply = Fields(answer.reply) if answer.reply else None
            results.append(TargetResult(answer, reply, classify_rejection(step, reply) if reply else ""))
    return results


def share_equal_bodies(answers: Answers) -> None:
    """Gives the baseline's reply the candidate's Document if their bodies are equal, so that it is parsed once."""
    candidate, baseline = answers.candidate.reply, answers.baseline
    if candidate and baseline and (reply := baseline.reply) and reply.body == candidate.body:
        baseline.reply = candidate.replace(status=reply.status, headers=reply.headers, trailers=reply.trailers)


def targets_by_reply(results: list[TargetResult]) -> list[tuple[int, ...]]:
    """Puts the two targets into one group if their replies have the same fields."""
    if len(results) <= BASELINE:
        return [(CANDIDATE,)]
    first, second = results[CANDIDATE].reply, results[BASELINE].reply
    if first and second and first.head_parts == second.head_parts and are_same(first.message, second.message):
        return [(CANDIDATE, BASELINE)]
    return [(CANDIDATE,), (BASELINE,)]


def add_target_tokens_to_secrets(step: Step, results: list[TargetResult]) -> None:
    """Marks each target's own credentials and CSRF tokens as secrets, so that they are taken out of its reply."""
    values = [issued for _, issued in step.issued_values] + [use.issued for use in step.uses]
    tokens = [issued for issued in values if issued.role in (Role.CREDENTIAL, Role.CSRF)]
    tokens += [use.issued for use in step.followed_uses]
    for target, result in enumerate(results):
        secrets = list(result.answer.secrets)
        for token in tokens:
            target_value = token.target_values.get(target)
            if target_value and target_value.text != token.text:
                secrets.append(target_value.text)
        result.answer.secrets = secrets
