"""Where strangers can reach Temporal, keeps them from having a call made again until its answer suits them.

Failing, resetting or repeating an activity would otherwise drop the calls in flight, and a slow answer is often a wrong
one. So Temporal cannot cut an activity short here, and a second attempt at its work waits until the first has ended.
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

from activities.contracts import Pack
from runtime import home

_RUNS_BITS = 30
# A process's own locks on a file never keep it waiting, so it remembers them.
_held: set[range] = set()


class ExclusiveActivities(Interceptor):
    def intercept_activity(self, inner: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Exclusive(inner)


class _Exclusive(ActivityInboundInterceptor):
    async def execute_activity(self, call: ExecuteActivityInput) -> Any:
        async with _alone(_bytes_for(activity.info().activity_type, call.args[0])):
            # It still ends when Postgres says that its work is over, and when this worker stops.
            work = asyncio.create_task(super().execute_activity(call))
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work])
            return work.result()


def _bytes_for(step: str, argument: object) -> range:
    """A pack has a byte for each of its runs, since packs of another size may hold the same runs."""
    name, first, count = argument, 0, 1
    if isinstance(argument, Pack):
        name, first, count = argument.experiment_id, argument.first, argument.count
    start = (zlib.crc32(f"{step} {name}".encode()) << _RUNS_BITS) + first
    return range(start, start + count)


@asynccontextmanager
async def _alone(span: range) -> AsyncIterator[None]:
    """Locks these bytes of a file. The system lets go of those of a worker that dies."""
    while not _take(span):
        activity.heartbeat()
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        _held.remove(span)
        fcntl.lockf(_file(), fcntl.LOCK_UN, len(span), span.start)


def _take(span: range) -> bool:
    if not any(each.start < span.stop and span.start < each.stop for each in _held):
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, len(span), span.start)
            _held.add(span)
            return True
    return False


@cache
def _file() -> int:
    home.path("").mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(home.folder("locks") / "activities", os.O_CREAT | os.O_RDWR, 0o600)
