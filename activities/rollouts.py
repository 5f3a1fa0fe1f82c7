"""Watching a rollout. All that it knows is in Postgres, so any worker can take over."""

import asyncio
import time
from contextlib import suppress

from temporalio import activity

from activities import contracts
from activities.definition import define
from services.core.database import with_db_retry
from services.releases import rollouts

# A rollout can outlast many workers, and an activity has only so many attempts. So each watches for a while.
WATCH_SECONDS = 3600
SHORTEST_PAUSE, LONGEST_PAUSE = 1, 60
# A look reads all of the rollout's runs. The pause is this many times as long as the look took.
REST = 10


@define(contracts.WATCH_ROLLOUT)
async def watch_rollout(rollout_id: str) -> bool:
    """True once the rollout has ended."""
    until = time.monotonic() + WATCH_SECONDS
    while (began := time.monotonic()) < until and not activity.is_worker_shutdown():
        if await with_db_retry(lambda db: rollouts.step(db, rollout_id)):
            return True
        pause = min(max(REST * (time.monotonic() - began), SHORTEST_PAUSE), LONGEST_PAUSE)
        with suppress(TimeoutError):
            await asyncio.wait_for(activity.wait_for_worker_shutdown(), pause)
    return False
