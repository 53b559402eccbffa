"""Live evidence on its way from the worker to the judge: redacted records, added up by their time."""

from msgspec import Struct

from mirror.report.cohorts import Cohort

SLOTS = 10  # to a second


class Part(Struct, array_like=True):
    """The exchanges that began in one slot."""

    first: float
    last: float
    cohorts: list[Cohort] = []
    unrecorded: dict[tuple[str, str], int] = {}  # by outcome and reason
    omitted: dict[str, int] = {}  # bodies, by reason
    required: dict[str, int] = {}  # compared, by each of `gate.required_routes`
    server_errors: int = 0  # compared, where production itself gave one


class Digest(Struct, array_like=True):
    epoch: int  # which run and rules it is of
    parts: list[Part]
    used: set[str] = set()  # the rules that some record has needed
