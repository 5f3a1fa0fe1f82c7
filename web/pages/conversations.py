"""Conversations, from which tests are saved."""

from fastapi import Response

from models.tables.agents import Agent
from models.tables.registry import Model
from services import conversations
from web import choices
from web.visits import PathId, Visit, page_router

router = page_router("/conversations")


@router.get("")
async def conversations_page(visit: Visit, agent: str | None = None) -> Response:
    chosen = None if agent is None else await visit.caller.find(Agent, agent)
    return visit.render(
        "production/conversations.html",
        conversations=await conversations.list_conversations(visit.caller, chosen, visit.paging),
        agents=await choices.names(visit, Agent),
    )


@router.get("/{name}/{number}")
async def conversation_page(visit: Visit, name: str, number: PathId) -> Response:
    agent = await visit.caller.find(Agent, name)
    found = await conversations.find_conversation(visit.caller, agent, number)
    return visit.render(
        "production/conversation.html",
        agent=agent,
        conversation=conversations.summary(found),
        steps=conversations.transcript(found),
        models=await choices.names(visit, Model),
    )
