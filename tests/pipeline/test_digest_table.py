import random
from collections import OrderedDict

import pytest

from mirror.pipeline.digest_table import DigestTable


@pytest.mark.parametrize("capacity", [1, 2, 7])
def test_it_remembers_and_forgets_as_an_ordered_dict_does(capacity):
    rng = random.Random(capacity)
    digests = [0, -(2**63), 2**63 - 1, *range(-capacity, 2 * capacity, 2), *range(0, 5 * capacity, capacity)]
    table, plain = DigestTable(capacity), OrderedDict()
    for _ in range(500):
        digest, value = rng.choices(digests, k=2)
        table.put(digest, value)
        plain[digest] = value
        plain.move_to_end(digest)
        if len(plain) > capacity:
            plain.popitem(last=False)
        assert list(map(table.get, digests)) == list(map(plain.get, digests))
