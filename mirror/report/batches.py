"""Defines the batches in which the worker sends live evidence, already redacted and added up, to the admin port."""

from msgspec import Struct

from mirror.outside_calls import OutsideCalls
from mirror.report.groups import RecordGroup

SLOTS_PER_SECOND = 10  # time slots in a second


class TimeSlot(Struct, array_like=True):
    """Adds up the exchanges of one time slot. An exchange begins when it is sent, or else when it arrives."""

    first: float  # when the first of them began, by the monotonic clock
    last: float
    groups: list[RecordGroup] = []
    unrecorded: dict[tuple[str, str], int] = {}  # exchanges without a record, by outcome and reason
    omitted: dict[str, int] = {}  # bodies that were not stored, by reason
    required: dict[str, int] = {}  # compared exchanges, for each of `gate.required_routes`
    server_errors: int = 0  # compared exchanges in which production itself had a server error
    outside_calls: list[OutsideCalls] = []


class EvidenceBatch(Struct, array_like=True):
    """Carries the time slots that the worker has filled since its last batch."""

    epoch: float  # that of the settings under which the evidence was added up
    slots: list[TimeSlot]
    used_rules: set[str] = set()  # the labels of the rules that some record has needed
