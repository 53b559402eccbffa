"""A batch is handed over in order, when it is full or after its delay."""

import asyncio

from mirror.pipeline.batch import MAX_BYTES, MAX_ITEMS, Batch
from tests.support.fakes import FakeClock


def handed_over(sizes, delay=0.05):
    """Returns each batch with the hundredths of a second after which it came."""
    clock = FakeClock()
    began = clock.monotonic()
    batches = []

    async def add_all():
        batch = Batch(delay, lambda items: batches.append((round((clock.monotonic() - began) * 100), items)))
        for number, size in enumerate(sizes):
            batch.add(number, size)
        await asyncio.sleep(1)

    clock.run(add_all())
    return batches


def test_a_full_batch_goes_at_once_and_the_rest_after_the_delay():
    assert handed_over([1] * (MAX_ITEMS + 2)) == [(0, list(range(MAX_ITEMS))), (5, [MAX_ITEMS, MAX_ITEMS + 1])]


def test_large_items_fill_a_batch_sooner():
    assert handed_over([MAX_BYTES // 2] * 3) == [(0, [0, 1]), (5, [2])]


def test_without_a_delay_nothing_waits():
    assert handed_over([1, 1], delay=0) == [(0, [0]), (0, [1])]
