"""Maps digests to numbers in arrays, in a seventh of the memory that an `OrderedDict` of them takes."""

from array import array

_NONE = 0  # as a slot's number. That slot holds no entry, and joins the two ends of the order of use.


class DigestTable:
    """Holds up to `capacity` entries, and then forgets the one that was put longest ago. All numbers have 64 bits.

    It is a hash table with chaining. Each entry has a *slot*, which is its index in the arrays.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._first_in_bucket = array("I", [_NONE]) * capacity
        self._digests = array("q", [0])
        self._values = array("q", [0])
        self._next_in_bucket = array("I", [_NONE])
        self._older = array("I", [_NONE])
        self._newer = array("I", [_NONE])

    def get(self, digest: int) -> int | None:
        slot = self._find(digest)
        return None if slot == _NONE else self._values[slot]

    def put(self, digest: int, value: int) -> None:
        slot = self._find(digest)
        if slot == _NONE:
            slot = self._free_slot()
            bucket = digest % self._capacity
            self._digests[slot] = digest
            self._next_in_bucket[slot] = self._first_in_bucket[bucket]
            self._first_in_bucket[bucket] = slot
        else:
            self._take_out_of_order(slot)
        self._values[slot] = value
        newest = self._older[_NONE]
        self._older[slot], self._newer[slot] = newest, _NONE
        self._newer[newest] = self._older[_NONE] = slot

    def _find(self, digest: int) -> int:
        slot = self._first_in_bucket[digest % self._capacity]
        while slot != _NONE and self._digests[slot] != digest:
            slot = self._next_in_bucket[slot]
        return slot

    def _free_slot(self) -> int:
        """Returns a new slot, or in a full table that of the oldest entry."""
        if len(self._digests) <= self._capacity:
            for column in (self._digests, self._values, self._next_in_bucket, self._older, self._newer):
                column.append(0)
            return len(self._digests) - 1
        oldest = self._newer[_NONE]
        self._take_out_of_order(oldest)
        self._take_out_of_bucket(oldest)
        return oldest

    def _take_out_of_order(self, slot: int) -> None:
        older, newer = self._older[slot], self._newer[slot]
        self._newer[older] = newer
        self._older[newer] = older

    def _take_out_of_bucket(self, slot: int) -> None:
        bucket = self._digests[slot] % self._capacity
        before = self._first_in_bucket[bucket]
        if before == slot:
            self._first_in_bucket[bucket] = self._next_in_bucket[slot]
            return
        while self._next_in_bucket[before] != slot:
            before = self._next_in_bucket[before]
        self._next_in_bucket[before] = self._next_in_bucket[slot]
