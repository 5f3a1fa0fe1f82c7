"""What every activity has in common: heartbeats on a timer, and failures that carry no content."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Step = Callable[[Argument], Awaitable[Result]]

HEARTBEAT_SECONDS = 2
ACTIVITIES: list[Callable[..., Any]] = []
log = logging.getLogger(__name__)


class HandOver(Exception):
    """This worker stops here, and Temporal gives what is left to another attempt."""


def define(name: str) -> Callable[[Step[Argument, Result]], Step[Argument, Result]]:
    """Make a function an activity of every worker."""

    def decorate(work: Step[Argument, Result]) -> Step[Argument, Result]:
        @functools.wraps(work)
        async def guarded(argument: Argument) -> Result:
            heartbeats = asyncio.create_task(_beat())
            try:
                return await work(argument)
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

        ACTIVITIES.append(activity.defn(name=name)(guarded))
        return guarded

    return decorate


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
