"""What every activity has in common: heartbeats on a timer, and failures that carry no content."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Step = Callable[[Argument], Awaitable[Result]]

HEARTBEAT_SECONDS = 2
# How long a worker that is stopping goes on with work that another can take over.
DRAIN_SECONDS = 8
log = logging.getLogger(__name__)


class HandOver(Exception):
    """This worker stops here, and Temporal gives what is left to another attempt."""


def define(name: str, *, repeatable: bool = True) -> Callable[[Step[Argument, Result]], Step[Argument, Result]]:
    """Make a function an activity, for worker.py to list. One that is not `repeatable` is never cut off by a stop."""

    def decorate(work: Step[Argument, Result]) -> Step[Argument, Result]:
        @functools.wraps(work)
        async def guarded(argument: Argument) -> Result:
            heartbeats = asyncio.create_task(_beat())
            try:
                return await (_unless_drained(work(argument)) if repeatable else work(argument))
            except HandOver:
                raise ApplicationError(
                    "Handed over to another attempt.", category=ApplicationErrorCategory.BENIGN
                ) from None
            except Exception as problem:
                log.exception("%s failed in %s", name, activity.info().workflow_id)
                code = type(problem).__name__
            finally:
                heartbeats.cancel()
            # Raised out here, so that Temporal sees neither the message nor the cause.
            raise ApplicationError("See the worker's log.", type=code)

        return activity.defn(name=name)(guarded)

    return decorate


async def _unless_drained(work: Awaitable[Result]) -> Result:
    async def start_the_limit() -> None:
        await activity.wait_for_worker_shutdown()
        limit.reschedule(asyncio.get_running_loop().time() + DRAIN_SECONDS)

    try:
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(start_the_limit())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if limit.expired():
            raise HandOver from None
        raise


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
