"""Tools that run for real. The intent is committed first and the answer after it, so that none runs twice."""

from typing import Any

from sqlmodel import col, select

from models.tables.experiments import ToolCall
from scoring.values import digest, json_equal
from services import holds
from services.database import Session, lock, sql
from services.errors import Conflict, NotFound
from services.experiments.results import Failure
from services.gateway.attempts import Attempt
from services.secrets import hider, seal, unseal


def _answer_in(call: dict[str, Any]) -> dict[str, Any]:
    return {key: call[key] for key in ("result", "error") if key in call}


def may_have_run(name: str) -> str:
    return f"The tool {name} may have run: it was started and no result came back, so it is not run again."


async def let_run(attempt: Attempt, row: ToolCall, tool: dict[str, Any], arguments: Any) -> dict[str, Any]:
    """`row` is the unsaved record of the call, and `tool` what the version declares of it."""
    row.lasting = row.resumable = attempt.has_real_tools
    row.call |= {"source": "live", "read_only": bool(tool.get("read_only"))}
    if row.lasting and (answer := await _from_earlier_attempt(attempt, row)) is not None:
        return answer
    go: dict[str, Any] = {"run": True, "call": row.number}
    if tool.get("requires_approval"):
        name, key = row.call["name"], f"tool:{row.call['name']}:{digest(row.call['arguments'])[:12]}"
        decided = await holds.use_decision(attempt.db, attempt.run_id, key)
        if decided is None:
            hold = {"key": key, "question": f"May the agent call {name} with these arguments?", "item": arguments}
            return {"error": f"{name} needs an approval, and was not run.", "hold": hold}
        row.call |= {"decision": decided["decision"]}
        if decided["decision"] == "reject":
            go = {"error": f"A person rejected this call of {name}. {decided['note'] or ''}".strip()}
            row.call |= go
        elif decided["decision"] == "edit":
            go["arguments"] = decided["item"]
            row.call |= {"asked": row.call["arguments"], "arguments": hider(attempt.environment_id)(decided["item"])}
    attempt.db.add(row)
    return go


async def _from_earlier_attempt(attempt: Attempt, row: ToolCall) -> dict[str, Any] | None:
    """After a pause or a crash the agent starts over, and the calls that it already made answer from the record."""
    query = select(ToolCall).where(ToolCall.run_id == row.run_id, ToolCall.attempt < row.attempt, ToolCall.resumable)
    name, arguments = row.call["name"], row.call["arguments"]
    earlier = [old for old in await attempt.db.exec(query.order_by(col(ToolCall.number))) if old.call["name"] == name]
    same = next((old for old in earlier if json_equal(old.call.get("asked", old.call["arguments"]), arguments)), None)
    if same is not None and _answer_in(same.call):
        same.attempt = attempt.number
        return unseal(same.sealed_answer) or _answer_in(same.call)
    if not earlier or row.call["read_only"]:
        return None
    if unanswered := [old for old in earlier if not _answer_in(old.call)]:
        return {"error": may_have_run(unanswered[0].call["name"])}
    # A model that starts over rarely words a call the same way; letting it through would send the email twice.
    return {"error": f"{name} already ran before this run was resumed, with other arguments; it is not run again."}


async def settle(attempt: Attempt, number: int, answer: dict[str, Any]) -> None:
    """Record `{result}` or `{error}` for a call that was let run. Sending the same again is harmless."""
    await lock(attempt.db, f"tools {attempt.run_id}")
    row = await attempt.db.get(ToolCall, (attempt.run_id, attempt.number, number))
    if row is None or row.call["source"] != "live":
        raise NotFound(f"This attempt was not told to run a call {number}.")
    hidden = hider(attempt.environment_id)(answer)
    if (known := _answer_in(row.call)) and not json_equal(known, hidden):
        raise Conflict(f"Call {number} already has another result.")
    row.call = row.call | hidden
    row.sealed_answer = seal(answer) if row.resumable and hidden != answer else None


async def unsettled(db: Session, run_id: str) -> Failure | None:
    """The error that ends a run if one of its tools was started and never heard of again. Ask between calls."""
    for row in await db.exec(select(ToolCall).where(ToolCall.run_id == run_id, ToolCall.lasting)):
        if not _answer_in(row.call) and not row.call["read_only"]:
            # The agent's, so that a retry of the spoiled runs leaves it alone.
            return Failure("may_have_run", "agent", may_have_run(row.call["name"]))
    return None


async def move_on(db: Session, run_id: str) -> None:
    """The calls so far will not be made again, so a like call from now on is a new one."""
    query = "UPDATE tool_calls SET resumable = false, sealed_answer = NULL WHERE run_id = :run AND resumable"
    await sql(db, query, run=run_id)
