"""Conversations: sent whole, or grown from the production runs of a session."""

from typing import Any

from sqlmodel import col, delete
from sqlmodel.sql.expression import SelectOfScalar

from models.shapes.base import Page, Paging
from models.shapes.conversations import ConversationSummary, ConversationView, ListedConversation, NewConversation
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.conversations import Conversation
from scoring.text import shorten
from scoring.transcripts import Step, text_of, transcript_of
from services import held_out
from services.caller import Caller, read_page, save
from services.database import Session, lock, sql
from services.errors import Invalid, NotFound, checking
from services.production.names import agent_names
from services.production.storing import erase_content
from services.secrets import hider

OPENING_LENGTH = 120


def set_messages(conversation: Conversation, messages: list[dict[str, Any]]) -> None:
    """Every write of a conversation's messages comes through here, since this hides their secrets."""
    hide = hider(conversation.environment_id)
    conversation.messages = [_hidden(message, hide) for message in messages]
    if conversation.tool_calls == "none" and any(message.get("tool_calls") for message in messages):
        conversation.tool_calls = "kept"
    conversation.updated_at = now()


def _hidden(message: dict[str, Any], hide: Any) -> dict[str, Any]:
    # What the person typed stays as it is: a replay must say the same.
    return message if message["role"] == "user" and isinstance(message.get("content"), str) else dict(hide(message))


async def create_conversation(caller: Caller, agent: Agent, request: NewConversation) -> Conversation:
    messages = [message.model_dump(exclude_unset=True) for message in request.messages]
    with checking("messages"):
        transcript_of(messages)
    conversation = Conversation(environment_id=caller.environment_id, agent_id=agent.id)
    set_messages(conversation, messages)
    return await save(caller.db, conversation)


def _readable(caller: Caller, agent: Agent | None) -> SelectOfScalar[Conversation]:
    query = caller.own(Conversation).where(held_out.conversation_is_open(caller))
    return query if agent is None else query.where(Conversation.agent_id == agent.id)


async def find_conversation(caller: Caller, agent: Agent, conversation_id: int, *, field: str = "") -> Conversation:
    found = (await caller.db.exec(_readable(caller, agent).where(Conversation.id == conversation_id))).first()
    if found is None:
        message = f"The agent {agent.name!r} has no conversation {conversation_id}."
        raise Invalid(message, field) if field else NotFound(message)
    return found


def summary(conversation: Conversation) -> ConversationSummary:
    said = (text_of(message.get("content")) for message in conversation.messages if message["role"] == "user")
    fields = conversation.model_dump(exclude={"messages", "holds"})
    return ConversationSummary(
        **fields, opening=shorten(next(said, ""), OPENING_LENGTH), length=len(conversation.messages)
    )


def view(conversation: Conversation) -> ConversationView:
    return ConversationView(**dict(summary(conversation)), messages=conversation.messages)


def transcript(conversation: Conversation) -> list[Step]:
    return transcript_of(conversation.messages)


async def list_conversations(caller: Caller, agent: Agent | None, paging: Paging) -> Page[ListedConversation]:
    """Of one agent or of all, newest first."""
    rows, cursor = await read_page(caller.db, _readable(caller, agent), Conversation.id, paging, newest_first=True)
    names = await agent_names(caller.db, (row.agent_id for row in rows))
    listed = [ListedConversation(**dict(summary(row)), agent=names[row.agent_id]) for row in rows]
    return Page(items=listed, next=cursor)


async def delete_conversation(caller: Caller, agent: Agent, conversation_id: int) -> None:
    """Tests that were saved from it keep their own copies. Its session's next run starts a new conversation."""
    conversation = await find_conversation(caller, agent, conversation_id)
    if conversation.session_id is not None:
        await _erase_turns(caller.db, conversation)
    await caller.db.exec(delete(Conversation).where(col(Conversation.id) == conversation.id))


async def _erase_turns(db: Session, conversation: Conversation) -> None:
    """A session's conversation is written afresh from its runs, so it is gone only once they are no longer turns."""
    await lock(db, f"arriving runs {conversation.environment_id}")
    await lock(db, f"sessions {conversation.agent_id}")
    query = """
        UPDATE production_runs SET conversation_deleted = true
        WHERE session = :session AND agent_id = :agent AND finished_at IS NOT NULL
            AND EXISTS (SELECT FROM conversations WHERE id = :conversation)
        RETURNING id
    """
    of = {"session": conversation.session_id, "agent": conversation.agent_id, "conversation": conversation.id}
    await erase_content(db, conversation.environment_id, (await sql(db, query, **of)).scalars().all())
