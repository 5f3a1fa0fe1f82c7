"""Whose fault it is when a call fails to code that one of our commands hosts.

From here, an agent that crashed and a host that was killed look the same: the connection breaks. So the code is blamed
only if its host goes on renewing its endpoint afterwards. The host also says when it was frozen.
"""

import asyncio
import time
from dataclasses import dataclass

from services.agents import endpoints
from services.agents.endpoints import Renewal
from services.core.database import with_db_retry
from shipworthy.clock import Stopwatch

# A host renews every second. After this long it is late, and after the longer time it is taken for gone.
LATE_SECONDS = 1.5
GONE_SECONDS = 5
LOOK_SECONDS = 0.05

_readings: dict[int, asyncio.Task[Renewal | None]] = {}


@dataclass(frozen=True)
class Host:
    alive: bool
    # For how much of the call it stood still.
    stalled: float


async def after_failure(endpoint_id: int, began: float) -> Host:
    """`began` is when the call did, on the monotonic clock."""
    ended, renewals = time.monotonic(), set()
    # The one that we find, one that may have been on its way, and one that was surely sent after the failure.
    while (renewal := await _read(endpoint_id)) and renewal.age < GONE_SECONDS:
        renewals.add(renewal.at)
        if len(renewals) == 3:
            return Host(True, _overlap(renewal, began, ended))
    silent_since = time.monotonic() - renewal.age if renewal else ended
    return Host(False, max(0, ended - max(began, silent_since)))


async def after_answer(endpoint_id: int, began: float) -> Host:
    """A host that is late may have just been thawed, and is given a moment to say so."""
    ended, waiting = time.monotonic(), Stopwatch()
    if ended - began < LATE_SECONDS:
        return Host(True, 0)
    renewal = await _read(endpoint_id)
    while renewal and renewal.age > LATE_SECONDS and waiting.seconds < LATE_SECONDS:
        renewal = await _read(endpoint_id)
    return Host(True, _overlap(renewal, began, ended) if renewal else 0)


def _overlap(renewal: Renewal, began: float, ended: float) -> float:
    if renewal.since_stall is None:
        return 0
    thawed = time.monotonic() - renewal.since_stall
    return max(0, min(ended, thawed) - max(began, thawed - renewal.stalled))


async def _read(endpoint_id: int) -> Renewal | None:
    """After a short wait, so that a thousand calls that broke together share one query."""

    async def read() -> Renewal | None:
        try:
            await asyncio.sleep(LOOK_SECONDS)
        finally:
            del _readings[endpoint_id]
        return await with_db_retry(lambda db: endpoints.last_renewal(db, endpoint_id))

    if endpoint_id not in _readings:
        _readings[endpoint_id] = asyncio.create_task(read())
    return await asyncio.shield(_readings[endpoint_id])
