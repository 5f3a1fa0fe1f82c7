"""Builder's model call."""

import asyncio
from typing import Any

from activities import contracts
from activities.definition import define
from models.tables.conversations import Proposal
from models.tables.registry import Model
from services import registry
from services.builder import drafting
from services.database import Session, patiently

MAX_TOKENS = 8192


@define(contracts.PROPOSE)
async def propose(proposal_id: int) -> None:
    from activities.llm import ModelClient, ModelFailure

    async def load(db: Session) -> tuple[Model, list[dict[str, Any]]]:
        proposal = await db.get_one(Proposal, proposal_id)
        models = await registry.models_of(db, proposal.environment_id)
        return models[proposal.model or ""], await drafting.question_for(db, proposal)

    model, messages = await patiently(load)
    reply = failure = None
    try:
        client = ModelClient(model, lambda _, seconds: asyncio.sleep(seconds))
        reply = (await client.complete(messages, response_format={"type": "json_object"}, max_tokens=MAX_TOKENS)).text
    except ModelFailure as problem:
        failure = str(problem)
    await patiently(lambda db: drafting.finish(db, proposal_id, reply, failure))
