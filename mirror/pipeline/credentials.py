"""Reads a target's test credentials from their files, variables and commands, without ever blocking the loop."""

import asyncio
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future

from mirror.config.settings import TargetSettings
from mirror.config.supplied import SuppliedValue
from redact.model.headers import split_basic
from redact.model.places import Place

_RETRY = 5.0  # seconds until a credential that could not be read is tried again


class Credentials:
    """Holds the current values of the headers and fields that are supplied for one target."""

    def __init__(self, settings: TargetSettings) -> None:
        self._supplied = [*settings.headers, *settings.fields]
        self._values: dict[SuppliedValue, str] = {}
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, on_failure: Callable[[str], None]) -> None:
        """Reads each value, and goes on refreshing those that have an interval.

        After a failure the last good value stays. If there is none, a request keeps the client's value.
        """
        for supplied in self._supplied:
            is_read = await self._read(supplied, on_failure)
            if supplied.refresh_interval:
                refreshing = self._refresh(supplied, supplied.refresh_interval, is_read, on_failure)
                self._tasks.append(asyncio.create_task(refreshing))

    def headers(self, withheld: Collection[str]) -> list[tuple[str, str]]:
        """Returns the headers for one request. `withheld` says which it does not get."""
        if not self._values:
            return []
        return [(supplied.name, value) for supplied, value in self._chosen(withheld) if supplied.place is None]

    def fields(self, withheld: Collection[str]) -> dict[Place, str]:
        if not self._values:
            return {}
        return {supplied.place: value for supplied, value in self._chosen(withheld) if supplied.place}

    @property
    def secrets(self) -> list[str]:
        """The parts of the values that must not be written: no scheme such as `Bearer`, and any Basic password."""
        if not self._values:
            return []
        tokens = [value if supplied.place else value.rpartition(" ")[2] for supplied, value in self._values.items()]
        basic = (value[len("basic ") :] for value in self._values.values() if value.lower().startswith("basic "))
        return tokens + [split_basic(encoded)[1] for encoded in basic]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _chosen(self, withheld: Collection[str]) -> list[tuple[SuppliedValue, str]]:
        """Returns the first value that applies for each name. If that could not be read, no other takes its place."""
        first: dict[str, SuppliedValue] = {}
        for supplied in self._supplied:
            if supplied.is_chosen(withheld):
                first.setdefault(supplied.name, supplied)
        return [(supplied, self._values[supplied]) for supplied in first.values() if supplied in self._values]

    async def _refresh(
        self, supplied: SuppliedValue, every: float, is_read: bool, on_failure: Callable[[str], None]
    ) -> None:
        while True:
            await asyncio.sleep(every if is_read else min(every, _RETRY))
            is_read = await self._read(supplied, on_failure)

    async def _read(self, supplied: SuppliedValue, on_failure: Callable[[str], None]) -> bool:
        future = Future[str]()

        def read() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(supplied.read())
                except (ValueError, OSError) as error:
                    future.set_exception(error)

        threading.Thread(target=read, daemon=True).start()  # the loop's own threads would hold up the exit
        try:
            self._values[supplied] = await asyncio.wrap_future(future)
        except (ValueError, OSError) as error:
            on_failure(str(error))
            return False
        return True
