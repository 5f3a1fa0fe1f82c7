"""The activity that has a model write cases from documents."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from activities import contracts
from activities.definition import define
from services.core.database import with_db_retry
from services.documents.writing import Call, Result, Writer

if TYPE_CHECKING:
    from activities.llm import ModelClient

MAX_TOKENS = 8192
LOOK_SECONDS = 1


class _Ended(Exception):
    """The generation ended while a call waited for its turn."""


@define(contracts.WRITE_CASES)
async def write_cases(generation_id: int) -> None:
    """Until the generation is over, and its calls in flight have been counted."""
    from activities.llm import ModelClient

    writer = await with_db_retry(lambda db: Writer.load(db, generation_id))
    if writer is None:
        return
    client = ModelClient(writer.model, partial(_pause, writer))
    in_flight: dict[asyncio.Task[None], int] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            for call in await with_db_retry(partial(writer.next_calls, in_flight=list(in_flight.values()))):
                in_flight[tasks.create_task(_make(writer, client, call))] = call.id
            if not in_flight:
                return
            for task in (await asyncio.wait(in_flight, return_when=asyncio.FIRST_COMPLETED))[0]:
                del in_flight[task]


async def _pause(writer: Writer, _: str, seconds: float) -> None:
    """Waits for the model's rate limit, unless the generation ends meanwhile."""
    while True:
        await asyncio.sleep(min(seconds, LOOK_SECONDS))
        if not await with_db_retry(writer.is_running):
            raise _Ended
        if (seconds := seconds - LOOK_SECONDS) <= 0:
            return


async def _make(writer: Writer, client: "ModelClient", call: Call) -> None:
    with suppress(_Ended):
        result = await _ask(client, call)
        await with_db_retry(lambda db: writer.record(db, call, result))


async def _ask(client: "ModelClient", call: Call) -> Result:
    from activities.llm import ModelFailure

    try:
        given = await client.complete(
            call.prompt.messages, response_format=call.prompt.response_format, max_tokens=MAX_TOKENS
        )
    except ModelFailure as problem:
        # A reply that was cut off or filtered says something about one excerpt. Any other failure is the model's.
        is_fatal = problem.spent is None and problem.failure.code != "filtered"
        return Result(None, problem.spent.usage if problem.spent else None, str(problem), is_fatal)
    return Result(given.text, given.usage)
