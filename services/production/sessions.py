"""The completed runs of a session, as a conversation."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlmodel import col, select

from models import jsontext
from models.tables.base import now
from models.tables.conversations import Conversation
from models.tables.production import ProductionRun
from scoring.transcripts import text_of
from services import conversations
from services.database import Session, lock, sql
from services.production.storing import answer_of, calls_of, original_content
from services.retention import KEPT_FOR
from services.secrets import hider, unseal

Message = dict[str, Any]
MOST_TURNS = 500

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


def _exchange(content: dict[str, Any], calls: Sequence[dict[str, Any]] = ()) -> list[Message]:
    tools = [message for index, call in enumerate(calls, 1) for message in _tool_messages(f"call_{index}", call)]
    return [user_message(content["input"]), *tools, {"role": "assistant", "content": text_of(content["output"])}]


def _tool_messages(call_id: str, call: dict[str, Any]) -> list[Message]:
    arguments = json.dumps(call.get("asked", call["arguments"]), ensure_ascii=False)
    asking = {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": arguments}}
    answer = answer_of(call)
    text = f"Error: {answer['error']}" if "error" in answer else text_of(answer["result"])
    return [
        {"role": "assistant", "content": None, "tool_calls": [asking]},
        {"role": "tool", "tool_call_id": call_id, "content": text, "tool_answer": answer},
    ]


async def messages_for(db: Session, run: ProductionRun, session: str) -> list[Message]:
    """The agent contract's `messages`: what was said so far, and then this run's message."""
    earlier = [_content(turn) | unseal(turn.encrypted) for turn in await _turns(db, run.agent_id, [session])]
    return [*(message for turn in earlier for message in _exchange(turn)), user_message(original_content(run)["input"])]


async def update_conversations(db: Session, environment_id: int, runs: Sequence[ProductionRun]) -> None:
    """Each is written afresh from its runs, since those can arrive in any order."""
    touched: dict[int, set[str]] = defaultdict(set)
    for run in runs:
        if run.session is not None and run.status == "completed":
            touched[run.agent_id].add(run.session)
    await db.flush()
    for agent_id in sorted(touched):
        await lock(db, f"sessions {agent_id}")
        await _rewrite(db, environment_id, agent_id, list(touched[agent_id]))


async def _rewrite(db: Session, environment_id: int, agent_id: int, sessions: Sequence[str]) -> None:
    # Older turns have lost their tool calls, and a replay of them would diverge for no fault of the agent's.
    oldest = now() - KEPT_FOR
    turns = [turn for turn in await _turns(db, agent_id, sessions) if turn.created_at > oldest]
    calls = await calls_of(db, [turn.id for turn in turns])
    by_session, hide = defaultdict(list), hider(environment_id)
    for turn in turns:
        by_session[turn.session].append(turn)
    query = select(Conversation).where(Conversation.agent_id == agent_id, col(Conversation.session_id).in_(sessions))
    known = {conversation.session_id: conversation for conversation in await db.exec(query)}
    for session, own in by_session.items():
        conversation = known.get(session) or Conversation(
            environment_id=environment_id, agent_id=agent_id, session_id=session
        )
        messages = [message for turn in own for message in _exchange(hide(_content(turn)), calls.get(turn.id, ()))]
        conversation.tool_calls = "none"
        conversations.set_messages(conversation, messages)
        conversation.holds = [hold for turn in own for hold in jsontext.stored(turn.holds)]
        db.add(conversation)
    await db.flush()
