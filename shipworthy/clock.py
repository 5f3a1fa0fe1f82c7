"""Times a call, leaving out any time in which this process was stalled.

A process that is frozen, or whose event loop is blocked, cannot tell when a reply arrived. That time is not the
agent's, so it counts neither towards a duration nor towards a time-out. Workers and hosts both time calls this way.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line starts without it.
    import asyncio

TICK_SECONDS = 0.1
# A longer gap between two ticks is a stall.
STALL_SECONDS = 0.5


class Clock:
    """Adds up stalls. Its owner calls `tick` every `TICK_SECONDS`, so a long gap between ticks is one."""

    def __init__(self) -> None:
        # The last tick, and the stalls before it. One value, since another thread may read it.
        self._state = (time.monotonic(), 0.0)

    def tick(self) -> None:
        self._state = self.read()

    def read(self) -> tuple[float, float]:
        """The monotonic time, and the seconds of all stalls up to then, with one that is still going on."""
        ticked, stalled = self._state
        now = time.monotonic()
        return now, stalled + (now - ticked - TICK_SECONDS if now - ticked > STALL_SECONDS else 0)


def loop_clock() -> Clock:
    """The clock of the running event loop."""
    import asyncio

    return _clock_of(asyncio.get_running_loop())


@cache
def _clock_of(loop: asyncio.AbstractEventLoop) -> Clock:
    clock = Clock()

    def tick() -> None:
        clock.tick()
        loop.call_later(TICK_SECONDS, tick)

    tick()
    return clock


class Stopwatch:
    def __init__(self, clock: Clock | None = None) -> None:
        """Starts at once; by default, on the running event loop's clock."""
        self._clock = clock or loop_clock()
        self._began, self._stalled_before = self._clock.read()

    @property
    def stalled(self) -> float:
        return self._clock.read()[1] - self._stalled_before

    @property
    def seconds(self) -> float:
        """Since the start, without the stalls."""
        now, stalled = self._clock.read()
        return max(0, now - self._began - (stalled - self._stalled_before))

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, but it ends the block only once this stopwatch reads `seconds`."""
        import asyncio

        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := seconds - self.seconds) > 0:
                timer = loop.call_later(max(left, TICK_SECONDS), check)
            else:
                # Timers run before sockets are read, and the reply may be waiting in one.
                timeout.reschedule(loop.time() + TICK_SECONDS / 10)

        async with asyncio.timeout(None) as timeout:
            timer = loop.call_later(seconds, check)
            try:
                yield
            finally:
                timer.cancel()


class Arrivals(list[tuple[int, float]]):
    """How many bytes of a reply had come by which second. The time to a stream's first token is read from it."""

    def note(self, size: int, seconds: float) -> None:
        """Parts that come within 1% of one moment count as one, so even an hour's stream makes a short list."""
        if self and seconds < self[-1][1] * 1.01 + 0.001:
            self[-1] = (size, self[-1][1])
        else:
            self.append((size, seconds))
