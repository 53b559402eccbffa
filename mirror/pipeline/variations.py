"""Compares two answers of one version, to find where that version varies by itself."""

from mirror.capture.differences import EXPECTED, RawComparison, RawPair, Side
from mirror.capture.record import BASELINE, BASELINE_AGAIN, CANDIDATE_AGAIN, PRIMARY, Pair
from mirror.compare import traits
from mirror.compare.difference import RawDifference
from mirror.compare.recorded import compare_omitted
from mirror.compare.replies import Reply, compare, have_same_body
from mirror.exchange import Answer
from mirror.pipeline import agreement


def add_raw_pair(result: RawComparison, first_name: str, name: str, answer: Answer | None) -> None:
    """Compares a further raw answer with an earlier one of the same version."""
    if answer is None or answer.reply is None:
        return
    expected = result.sides[EXPECTED]
    second = result.sides[name] = Side(name, answer, Reply(answer.reply, answer.time, expected.reply.options))
    result.secrets = [*result.secrets, *answer.secrets]
    first = result.sides.get(first_name)
    if first is None or have_same_body(first.reply, second.reply) is None:
        return
    differences = compare(first.reply, second.reply)
    if not (_add_pair(result, first, second, differences) and result.differences):
        return
    if name == CANDIDATE_AGAIN:
        agreement.mark_recheck(result, differences, second.reply)
    if name in (BASELINE, BASELINE_AGAIN):
        from_expected = differences if first is expected else compare(expected.reply, second.reply)
        agreement.mark_shared(result, second.reply, from_expected)
    if name == BASELINE:
        agreement.mark_other_data(result, differences)
    if first is expected:
        trait = traits.OTHER_AGREED if name == BASELINE else traits.REPEAT_AGREED
        agreement.mark_agreed(result, differences, trait, has_ticked(first.answer, answer))


def add_redacted_pair(result: RawComparison, first: Side, second: Side) -> None:
    """Compares two redacted answers of one version."""
    assert first.redacted
    assert second.redacted
    by_digest, is_digest_known, _ = compare_omitted(first.redacted, second.redacted, True)
    if not is_digest_known:
        return
    differences = compare(first.reply, second.reply) + by_digest
    if not _add_pair(result, first, second, differences):
        return
    if second.name == CANDIDATE_AGAIN:
        agreement.mark_recheck(result, differences, second.reply)
    else:
        agreement.mark_agreed(result, differences, traits.REPEAT_AGREED, has_ticked(first.answer, second.answer))


def _add_pair(result: RawComparison, first: Side, second: Side, differences: list[RawDifference]) -> bool:
    """Notes where one version varies. Returns False if the statuses differ, as nothing else was compared then."""
    if differences and differences[0].kind == "status":
        return False
    variations = [difference for difference in differences if traits.FRESH not in difference.traits]
    if second.name == PRIMARY:  # the two requests had other ids, so an echo of them is no variation
        echoes = {difference.path for difference in result.differences if traits.ECHOED in difference.traits}
        variations = [variation for variation in variations if variation.path not in echoes]
    ticked = has_ticked(first.answer, second.answer)
    result.varied[second.name] = RawPair(first, second, variations, ticked) if variations else Pair((), ticked)
    return True


def has_ticked(first: Answer, second: Answer) -> bool:
    """Returns whether the clock's second changed between the two answers, in either order."""
    return int(first.time) < int(second.started) or int(second.time) < int(first.started)
