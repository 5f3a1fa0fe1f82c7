"""Waiting, within bounds, for an agent or a model that is down, busy or rate limited."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import TypeVar

from services.core import workers
from services.core.database import with_db_retry
from shipworthy.clock import Stopwatch

T = TypeVar("T")
# Sleeps for some seconds, and lets users see the reason meanwhile.
Pause = Callable[[str, float], Awaitable[None]]

LONGEST_WAIT = 600
LONGEST_BACKOFF = 4
# A call that was neither refused nor answered within this many seconds is being worked on.
ACCEPTED_AFTER = 2


class TryLater(Exception):
    """The call cannot have run, so it is safe to send again. `busy` means that something did answer."""

    def __init__(self, reason: str, *, busy: bool, retry_after: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.busy = busy
        self.retry_after = seconds_in(retry_after or "")


def seconds_in(retry_after: str) -> float:
    """A Retry-After header holds seconds or a date. Anything else asks for no particular wait."""
    if date := parsedate_tz(retry_after):
        return max(0, mktime_tz(date) - time.time()) if date[0] < 10_000 else LONGEST_WAIT + 1
    return float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else 0


class RetryPolicy:
    """Shared by all calls to one agent or model, so that an outage is waited out once and not once for each run."""

    def __init__(self, seconds: float, pause: Pause, limit_key: str, per_minute: int | None) -> None:
        self.seconds = seconds
        self._pause = pause
        self._limit = (limit_key, per_minute) if per_minute else None
        self._queue = asyncio.Lock()
        self._down_since: float | None = None
        self._in_flight: dict[object, float] = {}

    @cached_property
    def _watch(self) -> Stopwatch:
        """An outage lasts only for as long as we are there to try."""
        return Stopwatch()

    async def call(self, send: Callable[[], Awaitable[T]]) -> T:
        """What `send` returns, once it is let through. Raises its last TryLater when patience runs out."""
        waited, backoff = 0.0, 0.2
        while True:
            if self._limit:
                await self._wait_for_turn(*self._limit)
            try:
                return await self._try(send)
            except TryLater as refusal:
                # Jitter keeps calls that were refused together from coming back together.
                delay = refusal.retry_after + backoff * random.uniform(0.5, 1)
                if waited + delay > max(LONGEST_WAIT, self.seconds) or self._outage(refusal) >= self.seconds:
                    raise
                await self._pause(f"Waiting to try again: {refusal.reason}", delay)
            waited, backoff = waited + delay, min(backoff * 2, LONGEST_BACKOFF)

    async def _try(self, send: Callable[[], Awaitable[T]]) -> T:
        call = object()
        self._in_flight[call] = self._watch.seconds
        try:
            result = await send()
        finally:
            del self._in_flight[call]
        self._down_since = None
        return result

    def _outage(self, refusal: TryLater) -> float:
        """For how long nothing has got through. An agent that is busy with our other calls is not down."""
        now = self._watch.seconds
        oldest = next(iter(self._in_flight.values()), now)
        if self._down_since is None or (refusal.busy and now - oldest > ACCEPTED_AFTER):
            self._down_since = now
        return now - self._down_since

    async def _wait_for_turn(self, key: str, per_minute: int) -> None:
        # One reservation at a time: a large experiment cannot book the minutes ahead of a small one.
        async with self._queue:
            delay = await with_db_retry(lambda db: workers.reserve_request(db, key, per_minute))
            await self._pause(f"Waiting for the limit of {per_minute} requests a minute.", delay)
