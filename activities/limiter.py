"""One worker's share of an experiment's concurrency, handed to its packs in run order."""

import asyncio
import time
from bisect import insort
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


class Halted(Exception):
    """No further call may start."""


@dataclass(eq=False)
class Place:
    """A pack's place in the queue. Runs from `next` up to `end` have yet to start."""

    next: int
    end: int
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class ConcurrencyLimiter:
    def __init__(self) -> None:
        self.in_use = 0
        self.limit = 0
        self.halted = False
        self._limit_expires = 0.0
        # The first run that may not start yet.
        self._bound = 0
        self._queue: list[Place] = []

    def wanted(self) -> int:
        startable = (max(0, min(place.end, self._bound) - place.next) for place in self._queue)
        return self.in_use + (0 if self.halted else sum(startable))

    def grant(self, limit: int, expires: float) -> None:
        """`expires` is on the monotonic clock; after it nothing starts until the next grant."""
        self.limit, self._limit_expires = limit, expires
        self._wake_first()

    def allow_until(self, bound: int) -> None:
        self._bound = max(self._bound, bound)
        self._wake_first()

    def halt(self) -> None:
        self.halted = True
        for place in self._queue:
            place.woken.set()

    @contextmanager
    def queue(self, first: int, end: int) -> Iterator[Place]:
        place = Place(first, end)
        insort(self._queue, place, key=lambda queued: queued.end)
        try:
            yield place
        finally:
            self._queue.remove(place)
            self._wake_first()

    async def wait_for_turn(self, place: Place, seq: int) -> None:
        """Until run `seq` could start. The pack keeps its place, so it can load its items without being overtaken."""
        place.next = seq
        while not self.halted:
            free = self.in_use < self.limit and time.monotonic() < self._limit_expires
            if free and seq < self._bound and self._queue[0] is place:
                return
            place.woken.clear()
            await place.woken.wait()
        raise Halted

    async def take(self, place: Place, seq: int) -> None:
        await self.wait_for_turn(place, seq)
        self.in_use += 1
        place.next = seq + 1

    def release(self) -> None:
        self.in_use -= 1
        self._wake_first()

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].woken.set()
