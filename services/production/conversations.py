"""Conversations: sent whole, or grown from the completed runs of a session."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlmodel import col, delete, select
from sqlmodel.sql.expression import SelectOfScalar

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import ConversationSummary, ConversationView, ListedConversation, NewConversation
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.conversations import Conversation
from models.tables.production import ProductionRun
from scoring.text import shorten
from scoring.transcripts import Step, text_of, transcript_of
from services.core import held_out
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock, sql
from services.core.errors import Invalid, NotFound, checking
from services.core.secrets import decrypt, redactor
from services.production.runs import agent_names, calls_of, erase_content, original_content
from services.runs import scores
from services.runs.tool_calls import KEPT_FOR, answer_of

OPENING_LENGTH = 120
Message = dict[str, Any]
MOST_TURNS = 500


def set_messages(conversation: Conversation, messages: list[dict[str, Any]]) -> None:
    """Every write of a conversation's messages comes through here, since this redacts their secrets."""
    redact = redactor(conversation.environment_id)
    conversation.messages = [_redacted(message, redact) for message in messages]
    if conversation.tool_calls == "none" and any(message.get("tool_calls") for message in messages):
        conversation.tool_calls = "kept"
    conversation.updated_at = now()


def _redacted(message: dict[str, Any], redact: Any) -> dict[str, Any]:
    # What the person typed stays as it is: a replay must say the same.
    return message if message["role"] == "user" and isinstance(message.get("content"), str) else dict(redact(message))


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
    """Erase the session's runs too, or its next run would write the conversation afresh from them."""
    await lock(db, f"arriving runs {conversation.environment_id}")
    await lock(db, f"sessions {conversation.agent_id}")
    await scores.lock_production(db, conversation.agent_id)
    query = """
        UPDATE production_runs SET conversation_deleted = true
        WHERE session = :session AND agent_id = :agent AND finished_at IS NOT NULL
            AND EXISTS (SELECT FROM conversations WHERE id = :conversation)
        RETURNING id
    """
    of = {"session": conversation.session_id, "agent": conversation.agent_id, "conversation": conversation.id}
    await erase_content(db, (await sql(db, query, **of)).scalars().all())


_LATEST_TURNS = """
    SELECT wanted.session, turn.* FROM unnest(CAST(:sessions AS text[])) AS wanted (session), LATERAL (
        SELECT id, input, output, encrypted, holds, started_at, created_at, number FROM production_runs
        WHERE session = wanted.session AND agent_id = :agent AND status = 'completed' AND NOT conversation_deleted
        ORDER BY started_at DESC, number DESC LIMIT :most
    ) turn ORDER BY started_at, number
"""


def user_message(run_input: Any) -> Message:
    """An input such as `{"question": "Why?"}` says `Why?`."""
    values = list(run_input.values()) if isinstance(run_input, dict) else []
    said = values[0] if len(values) == 1 and isinstance(values[0], str) else run_input
    return {"role": "user", "content": text_of(said)}


async def _turns(db: Session, agent_id: int, sessions: Sequence[str]) -> Sequence[Any]:
    return (await sql(db, _LATEST_TURNS, sessions=list(sessions), agent=agent_id, most=MOST_TURNS)).all()


def _content(turn: Any) -> dict[str, Any]:
    return {"input": jsontext.stored(turn.input), "output": jsontext.stored(turn.output)}


def exchange(content: dict[str, Any], calls: Sequence[dict[str, Any]] = ()) -> list[Message]:
    tools = [message for index, call in enumerate(calls, 1) for message in _tool_messages(f"call_{index}", call)]
    return [user_message(content["input"]), *tools, {"role": "assistant", "content": text_of(content["output"])}]


def _tool_messages(call_id: str, call: dict[str, Any]) -> list[Message]:
    arguments = json.dumps(call["arguments"], ensure_ascii=False)
    asking = {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": arguments}}
    if "asked" in call:
        asking["asked"] = call["asked"]
    answer = answer_of(call)
    text = f"Error: {answer['error']}" if "error" in answer else text_of(answer["result"])
    return [
        {"role": "assistant", "content": None, "tool_calls": [asking]},
        {"role": "tool", "tool_call_id": call_id, "content": text, "tool_answer": answer},
    ]


async def messages_for(db: Session, run: ProductionRun, session: str) -> list[Message]:
    """The agent contract's `messages`: what was said so far, and then this run's message."""
    earlier = [_content(turn) | decrypt(turn.encrypted) for turn in await _turns(db, run.agent_id, [session])]
    return [*(message for turn in earlier for message in exchange(turn)), user_message(original_content(run)["input"])]


async def update_conversations(db: Session, environment_id: int, runs: Sequence[ProductionRun]) -> None:
    """Rewrite the conversations of these runs' sessions from all their runs, which can arrive in any order."""
    touched: dict[int, set[str]] = defaultdict(set)
    for run in runs:
        if run.session is not None and run.status == "completed":
            touched[run.agent_id].add(run.session)
    await db.flush()
    for agent_id in sorted(touched):
        await lock(db, f"sessions {agent_id}")
        await _rewrite_sessions(db, environment_id, agent_id, list(touched[agent_id]))


async def _rewrite_sessions(db: Session, environment_id: int, agent_id: int, sessions: Sequence[str]) -> None:
    # Older turns have lost their tool calls, and a replay of them would diverge for no fault of the agent's.
    oldest = now() - KEPT_FOR
    turns = [turn for turn in await _turns(db, agent_id, sessions) if turn.created_at > oldest]
    calls = await calls_of(db, [turn.id for turn in turns])
    by_session, redact = defaultdict(list), redactor(environment_id)
    for turn in turns:
        by_session[turn.session].append(turn)
    query = select(Conversation).where(Conversation.agent_id == agent_id, col(Conversation.session_id).in_(sessions))
    known = {conversation.session_id: conversation for conversation in await db.exec(query)}
    for session, own in by_session.items():
        conversation = known.get(session) or Conversation(
            environment_id=environment_id, agent_id=agent_id, session_id=session
        )
        messages = [message for turn in own for message in exchange(redact(_content(turn)), calls.get(turn.id, ()))]
        conversation.tool_calls = "none"
        set_messages(conversation, messages)
        conversation.holds = [hold for turn in own for hold in jsontext.stored(turn.holds)]
        db.add(conversation)
    await db.flush()
