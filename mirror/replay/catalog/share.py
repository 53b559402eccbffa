"""Splits a capture into shards."""

import zlib
from collections.abc import Mapping, Sequence

from mirror.replay.catalog.rows import Kind, Row

_MAX_SEARCHED = 100  # rows that one needs; past these, it is taken to need a write


def of_shard(rows: Sequence[Row], by_id: Mapping[str, Row], index: int, count: int) -> list[Row]:
    """A session stays whole, and so do equal requests. No write is sent twice, so whoever needs one joins its shard."""
    leaders: dict[int, int] = {}

    def leader(group: int) -> int:
        while (above := leaders.get(group, group)) != group:
            leaders[group] = leaders.get(above, above)
            group = above
        return group

    for row in by_id.values():
        for needed in filter(None, map(by_id.get, row.needs)):
            if _leads_to_a_write(needed, by_id):
                low, high = sorted((leader(_group(row)), leader(_group(needed))))
                leaders[high] = low
    return [row for row in rows if leader(_group(row)) % count == index % count]


def fingerprint(rows: Sequence[Row]) -> str:
    """Tells whether two replays had the same rows before them."""
    ends = "".join(row.id for row in (*rows[:50], *rows[-50:]))
    return f"{len(rows)}-{zlib.crc32(ends.encode(errors='replace')):08x}"


def _leads_to_a_write(row: Row, by_id: Mapping[str, Row]) -> bool:
    found, known = [row], {row.id}
    for each in found:
        if each.kind != Kind.READ and each.reason is None:
            return True
        found += [by_id[name] for name in each.needs if name not in known and name in by_id]
        known.update(each.needs)
        if len(found) > _MAX_SEARCHED:
            return True
    return False


def _group(row: Row) -> int:
    return zlib.crc32(row.session.encode(errors="replace")) if row.session else row.key
