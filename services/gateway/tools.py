"""What becomes of a tool call: answered by a script, a recording or a world, refused, or run for real.

For a real call, the intent is committed first and the answer after it, so that no tool runs twice. A call to a world
waits in its row for the worker that has the run; see `services.gateway.world_calls`.
"""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from sqlmodel import col, select

from models import jsontext
from models.tables.agents import AgentVersion
from models.tables.runs import ToolCall
from scoring.redaction import holds_hidden
from scoring.text import shorten
from scoring.traces.spans import Span
from scoring.transcripts import Divergence, arguments_of, match_recording, match_script
from scoring.values import digest, json_equal
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, NotFound
from services.core.secrets import decrypt, encrypt, redactor
from services.gateway.attempts import Attempt
from services.runs import holds, traces
from services.runs.answers import Failure

MOST_CALLS = 1000
# In place of an answer: the number of the call that its world has yet to answer.
WAITING = "waiting"
UNANSWERED = "It was started, and no result has come back."
NOT_LIVE = "It was not run: in an experiment, only a read_only tool runs for real, unless the eval sets live_tools."


def _answer_in(call: dict[str, Any]) -> dict[str, Any]:
    return {key: call[key] for key in ("result", "error") if key in call}


def answer_of(row: ToolCall) -> dict[str, Any]:
    """What to tell the agent of a call that has its answer."""
    return decrypt(row.encrypted_answer) or _answer_in(row.call)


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
            row.call |= {"asked": row.call["arguments"], "arguments": redactor(attempt.environment_id)(decided["item"])}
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
        return answer_of(same)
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
    await record_answer(attempt, row, answer, keep_secrets=row.resumable)


async def record_answer(attempt: Attempt, row: ToolCall, answer: dict[str, Any], *, keep_secrets: bool) -> None:
    """`keep_secrets` also keeps the answer as it came, for `answer_of`."""
    redacted = redactor(attempt.environment_id)(answer)
    if (known := _answer_in(row.call)) and not json_equal(known, redacted):
        raise Conflict(f"Call {row.number} already has another result.")
    row.call = row.call | redacted
    row.encrypted_answer = encrypt(answer) if keep_secrets and redacted != answer else None
    await traces.replace(attempt.db, attempt.environment_id, _trace_of(attempt), _span_of(row))


def _trace_of(attempt: Attempt) -> traces.TraceKey:
    return traces.TraceKey(attempt.run_id, attempt.number)


def _span_of(row: ToolCall) -> Span:
    """The call as a step of its run, from when it was asked for until now."""
    call, start = row.call, round(row.created_at.timestamp() * 1e6) * 1000
    return Span(
        id=f"{traces.GATEWAY_PREFIX}{row.number}",
        parent=None,
        name=call["name"],
        start=start,
        end=max(start, time.time_ns()),
        error=call.get("error") if _answer_in(call) else UNANSWERED,
        kind="tool",
        tool=call["name"],
        input=call["arguments"],
        output=call.get("result"),
        attributes={f"shipworthy.{name}": call[name] for name in ("asked", "decision") if name in call},
        answered_by=call["source"],
    )


async def unsettled(db: Session, run_id: str) -> Failure | None:
    """The error that ends a run if one of its tools was started and never heard of again. Ask between calls."""
    for row in await db.exec(select(ToolCall).where(ToolCall.run_id == run_id, ToolCall.lasting)):
        if not _answer_in(row.call) and not row.call["read_only"]:
            # The agent's, so that a retry of the spoiled runs leaves it alone.
            return Failure("may_have_run", "agent", may_have_run(row.call["name"]))
    return None


async def move_on(db: Session, run_id: str) -> None:
    """Stop answering from the run's earlier calls: from now on, a like call is a new one."""
    query = """
        UPDATE tool_calls SET resumable = false, encrypted_answer = NULL
        WHERE run_id = :run AND (resumable OR encrypted_answer IS NOT NULL)
    """
    await sql(db, query, run=run_id)


async def call_tool(attempt: Attempt, name: str, arguments: Any, requires_approval: bool = False) -> dict[str, Any]:
    """A `ToolAnswer`, or `WAITING`. The call is on record, once this commits, before the agent hears of it."""
    arguments = arguments_of(arguments)
    await lock(attempt.db, f"tools {attempt.run_id}")
    row, used = await _next_row(attempt)
    row.call = {"name": name}
    answer = await _decide(attempt, row, used, arguments, requires_approval)
    # A call that waits for a person, or is answered from an earlier attempt, makes no new record.
    if row in attempt.db:
        await traces.store(attempt.db, attempt.environment_id, {_trace_of(attempt): traces.encoded([_span_of(row)])})
    return answer


async def _decide(
    attempt: Attempt, row: ToolCall, used: set[int], arguments: Any, requires_approval: bool
) -> dict[str, Any]:
    name = row.call["name"]
    script, ignore, world = await _stand_ins(attempt)
    row.call = {"name": name, "arguments": _as_stored(attempt, arguments, script)}
    if attempt.mode == "replay":
        return _answer(attempt, row, script, match_recording(script, used, name, row.call["arguments"], ignore))
    if world is not None:
        return _in_world(
            attempt, row, script, match_script(script, used, name, row.call["arguments"]), world, arguments
        )
    if attempt.mode == "simulated" or any(entry["name"] == name for entry in script):
        return _answer(attempt, row, script, match_script(script, used, name, row.call["arguments"]))
    version = await attempt.db.get_one(AgentVersion, attempt.version_id)
    tool = next((tool for tool in version.tools if tool["name"] == name), {})
    if requires_approval:  # The version of an endpoint that we do not host may not know what its code declares.
        tool = tool | {"requires_approval": True}
    if attempt.has_real_tools or tool.get("read_only"):
        return await let_run(attempt, row, tool, arguments)
    return _answer(attempt, row, script, Divergence(f"The item has no script for {name}. {NOT_LIVE}"))


def _in_world(
    attempt: Attempt,
    row: ToolCall,
    script: list[dict[str, Any]],
    match: int | Divergence,
    world: dict[str, Any],
    arguments: Any,
) -> dict[str, Any]:
    """The script comes first, so that a test can have one of the world's tools fail."""
    name = row.call["name"]
    if not isinstance(match, Divergence):
        return _answer(attempt, row, script, match)
    if name not in world["tools"]:
        hint = match.reason if match.nearest else f"It has {shorten(', '.join(world['tools']), 500)}."
        return _answer(attempt, row, script, replace(match, refusal=f"The world has no tool {name}.", hint=hint))
    row.call |= {"source": "world"}
    row.waiting = True
    row.encrypted_answer = None if row.call["arguments"] == arguments else encrypt({"arguments": arguments})
    attempt.db.add(row)
    return {WAITING: row.number}


def _as_stored(attempt: Attempt, arguments: Any, script: list[dict[str, Any]]) -> Any:
    """An agent that was answered with a placeholder may pass it on in a field where the script has the value."""
    redact = redactor(attempt.environment_id)
    if holds_hidden(arguments):
        arguments = redact.recognised(arguments, [[entry["when"], entry.get("arguments")] for entry in script])
    return redact(arguments)


async def _next_row(attempt: Attempt) -> tuple[ToolCall, set[int]]:
    """An unsaved row for the call, and the entries that have already answered in this attempt."""
    query = """
        SELECT coalesce(max(number), 0), count(*) FILTER (WHERE attempt = :attempt),
            array_agg(entry) FILTER (WHERE attempt = :attempt AND entry IS NOT NULL)
        FROM tool_calls WHERE run_id = :run
    """
    last, made, used = (await sql(attempt.db, query, run=attempt.run_id, attempt=attempt.number)).one()
    if made >= MOST_CALLS:
        raise Conflict(f"A run may make at most {MOST_CALLS:,} tool calls.")
    return ToolCall(run_id=attempt.run_id, attempt=attempt.number, number=last + 1), set(used or ())


class _StandIns(NamedTuple):
    """What answers in the place of real tools."""

    # The item's script or recorded calls, with their secrets redacted as the call's are.
    script: list[dict[str, Any]]
    # The paths that a replay leaves out of the match.
    ignore: list[str]
    world: dict[str, Any] | None


async def _stand_ins(attempt: Attempt) -> _StandIns:
    if attempt.item is None or attempt.mode == "live":
        return _StandIns([], [], None)
    dataset, item, added_in = attempt.item
    query = "SELECT extras FROM items WHERE dataset_id = :dataset AND id = :item AND added_in = :added_in"
    stored = (await sql(attempt.db, query, dataset=dataset, item=item, added_in=added_in)).scalar_one()
    extras, redact = jsontext.stored(stored) or {}, redactor(attempt.environment_id)
    script = [entry | {"when": redact(entry.get("when"))} for entry in extras.get("tools", [])]
    return _StandIns(script, extras.get("ignore", []), extras.get("world", attempt.world))


def _answer(attempt: Attempt, row: ToolCall, script: list[dict[str, Any]], match: int | Divergence) -> dict[str, Any]:
    attempt.db.add(row)
    if isinstance(match, Divergence):
        row.call |= {"source": "refused", "error": match.reason, "divergence": match.stored()}
        return {"error": match.refusal}
    entry, row.entry = script[match], match
    answer = {"result": entry.get("result")} if entry.get("error") is None else {"error": entry["error"]}
    source = "recording" if attempt.mode == "replay" else "script"
    row.call |= {"source": source, **redactor(attempt.environment_id)(answer)}
    return answer
