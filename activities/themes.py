"""The activity that has a model sort an experiment's failures into themes."""

import asyncio
from typing import TYPE_CHECKING

from activities import contracts
from activities.definition import define
from scoring.themes import RESPONSE_FORMAT, messages_for
from services.core.database import with_db_retry
from services.experiments import themes

if TYPE_CHECKING:
    from activities.llm import ModelClient

MAX_TOKENS = 8192


@define(contracts.FIND_THEMES)
async def find_themes(analysis_id: int) -> None:
    """Until the analysis is over. All that it knows is in Postgres, so any model worker can take over."""
    from activities.llm import ModelClient

    client = None
    while batch := await with_db_retry(lambda db: themes.next_batch(db, analysis_id)):
        client = client or ModelClient(batch.model, lambda _, seconds: asyncio.sleep(seconds))
        await _sort(client, analysis_id, batch)


async def _sort(client: "ModelClient", analysis_id: int, batch: themes.Batch) -> None:
    from activities.llm import ModelFailure

    given = failure = None
    try:
        messages = messages_for(batch.material)
        given = await client.complete(messages, response_format=RESPONSE_FORMAT, max_tokens=MAX_TOKENS)
    except ModelFailure as problem:
        given, failure = problem.spent, str(problem)
    reply, usage = (given.text, given.usage) if given else (None, None)
    await with_db_retry(lambda db: themes.record(db, analysis_id, batch, reply, usage, failure))
