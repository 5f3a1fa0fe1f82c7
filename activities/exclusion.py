"""Where strangers can reach Temporal, keeps them from having a call made again until its answer suits them.

Failing, resetting or repeating an activity would otherwise drop the calls in flight, and a slow answer is often a wrong
one. So Temporal cannot cut a pack short here, and a second attempt at its runs waits until the first has ended.
"""

import asyncio
import fcntl
import os
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.contracts import CALL_AGENT, JUDGE, Pack
from runtime import home

_RUNS_BITS = 30
# A process's own locks on a file never keep it waiting, so it remembers them.
_held: set[range] = set()


class ExclusivePacks(Interceptor):
    def intercept_activity(self, inner: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Exclusive(inner)


class _Exclusive(ActivityInboundInterceptor):
    async def execute_activity(self, call: ExecuteActivityInput) -> Any:
        if (step := activity.info().activity_type) not in (CALL_AGENT, JUDGE):
            return await super().execute_activity(call)
        async with _alone(step, call.args[0]):
            # It still ends with its experiment, and when this worker stops.
            work = asyncio.create_task(super().execute_activity(call))
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work])
            return work.result()


@asynccontextmanager
async def _alone(step: str, pack: Pack) -> AsyncIterator[None]:
    """Locks a byte of a file for each run. The system lets go of those of a worker that dies."""
    start = (zlib.crc32(f"{step} {pack.experiment_id}".encode()) << _RUNS_BITS) + pack.first
    runs = range(start, start + pack.count)
    while not _take(runs):
        activity.heartbeat()
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        _held.remove(runs)
        fcntl.lockf(_file(), fcntl.LOCK_UN, len(runs), runs.start)


def _take(runs: range) -> bool:
    if not any(each.start < runs.stop and runs.start < each.stop for each in _held):
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, len(runs), runs.start)
            _held.add(runs)
            return True
    return False


@cache
def _file() -> int:
    home.path("").mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(home.folder("locks") / "packs", os.O_CREAT | os.O_RDWR, 0o600)
