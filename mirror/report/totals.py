"""Where every exchange ended, and what a reader should know about that."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mirror.capture.manifest import Manifest
from mirror.reasons import CHOSEN, Reason
from mirror.report.model import Counts


class Totals:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._reasons = {"skipped": Counter[str](), "dropped": Counter[str]()}
        self.open = Counter[str]()  # what is not accepted
        self.flipped = self.doubtful = 0

    def add(self, outcome: str, reason: str, count: int) -> None:
        self._counts[outcome] += count
        if count and outcome in self._reasons:
            self._reasons[outcome][str(reason)] += count

    @property
    def counts(self) -> Counts:
        return Counts(seen=self._counts.total(), **self._counts)

    @property
    def subtotals(self) -> dict[str, int]:
        accepted, failures = (self._counts[name] - self.open[name] for name in ("changed", "failed"))
        return {"decisions": self.flipped, "accepted": accepted, "accepted_failures": failures}

    @property
    def reasons(self) -> dict[str, dict[str, int]]:
        return {name: dict(sorted(reasons.items())) for name, reasons in self._reasons.items()}

    @property
    def lost(self) -> int:
        return sum(n for reasons in self._reasons.values() for reason, n in reasons.items() if reason not in CHOSEN)

    def notes(self, manifests: Sequence[Manifest]) -> Iterator[str]:
        skipped = self._reasons["skipped"]
        if skipped[Reason.NOT_COMPARABLE]:
            yield (
                "Some recorded replies could not be compared in full: a body was omitted, a value became a constant, "
                "or the key or policy is not the capture's. Pass --baseline, or the capture's --key-file and --config."
            )
        if skipped[Reason.NOT_RECORDED]:
            yield "Some imported requests have no whole reply to compare with: not_recorded. Pass --baseline."
        if skipped[Reason.NOT_EXERCISED]:
            yield (
                "Some requests were turned away or found nothing, so they show nothing: not_exercised. Give each "
                "target test credentials (candidate.headers or .fields, and the baseline's), the data that the capture "
                "asks for (`mirror redact` masks it), and the logins and creates (--allow-writes)."
            )
        if skipped[Reason.NO_BEGINNING]:
            yield (
                "The candidate never saw the login or the create that some requests need: no_beginning. It came before "
                "the run, or was not sent. --allow-writes sends those; behind several proxies, sessions must be sticky."
            )
        if any(each.not_reset for each in manifests):
            yield "Writes changed the targets. Set candidate.reset and baseline.reset, so that replays start alike."
        if skipped[Reason.NOISY_BODY]:
            yield "Some bodies differ on every request and cannot be taken apart, so they show nothing: noisy_body."
        if self.doubtful:
            yield (
                f"{self.doubtful} of the changed exchanges had pseudonyms in their requests, which can change a reply "
                "by themselves. --baseline tells the two apart."
            )
        if skipped[Reason.WRITE]:
            yield "Writes were not sent. If the candidate has data of its own, --allow-writes ROUTE sends them."
        if any(each.unread for each in manifests):
            yield "The replay stopped before it had read the whole capture; the unread records are not counted."
        if deleted := self._reasons["dropped"][Reason.DELETED]:
            yield f"The disk cap deleted the oldest {deleted} records. The verdict covers only the rest."
        if moved := sum(each.only_in_store for each in manifests):
            yield f"The oldest {moved} records are only in the store. The verdict covers only the rest."
        if any(each.ended is None for each in manifests):
            yield "A run is still going, or was killed: its last moments may be missing."
