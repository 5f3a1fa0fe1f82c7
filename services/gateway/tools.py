"""Deciding what becomes of a tool call: answered from a script or a recording, refused, or let run."""

from dataclasses import asdict
from typing import Any

from models import jsontext
from models.tables.agents import AgentVersion
from models.tables.experiments import ToolCall
from scoring.hiding import holds_hidden
from scoring.scripts import Divergence, match_recording, match_script
from scoring.transcripts import arguments_of
from services.database import lock, sql
from services.errors import Conflict
from services.gateway import journal
from services.gateway.attempts import Attempt
from services.secrets import hider

MOST_CALLS = 1000
NOT_LIVE = "It was not run: in an experiment, only a read_only tool runs for real, unless the eval sets live_tools."


async def call_tool(attempt: Attempt, name: str, arguments: Any, requires_approval: bool = False) -> dict[str, Any]:
    """A `ToolAnswer`. The call is on record, once this commits, before the agent hears of it."""
    arguments = arguments_of(arguments)
    await lock(attempt.db, f"tools {attempt.run_id}")
    row, used = await _next_row(attempt)
    script, ignore = await _script(attempt)
    row.call = {"name": name, "arguments": _as_stored(attempt, arguments, script)}
    if attempt.mode == "replay":
        return _answer(attempt, row, script, match_recording(script, used, name, row.call["arguments"], ignore))
    if attempt.mode == "simulated" or any(entry["name"] == name for entry in script):
        return _answer(attempt, row, script, match_script(script, used, name, row.call["arguments"]))
    version = await attempt.db.get_one(AgentVersion, attempt.version_id)
    tool = next((tool for tool in version.tools if tool["name"] == name), {})
    if requires_approval:  # The version of an endpoint that we do not host may not know what its code declares.
        tool = tool | {"requires_approval": True}
    if attempt.has_real_tools or tool.get("read_only"):
        return await journal.let_run(attempt, row, tool, arguments)
    return _answer(attempt, row, script, Divergence(f"The item has no script for {name}. {NOT_LIVE}"))


def _as_stored(attempt: Attempt, arguments: Any, script: list[dict[str, Any]]) -> Any:
    """An agent that was answered with a placeholder may pass it on in a field where the script has the value."""
    hide = hider(attempt.environment_id)
    if holds_hidden(arguments):
        arguments = hide.recognised(arguments, [[entry["when"], entry.get("arguments")] for entry in script])
    return hide(arguments)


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


async def _script(attempt: Attempt) -> tuple[list[dict[str, Any]], list[str]]:
    """The item's script or recorded calls, with their secrets hidden as the call's are, and the paths to ignore."""
    if attempt.item is None or attempt.mode == "live":
        return [], []
    dataset, item, added_in = attempt.item
    query = "SELECT extras FROM items WHERE dataset_id = :dataset AND id = :item AND added_in = :added_in"
    stored = (await sql(attempt.db, query, dataset=dataset, item=item, added_in=added_in)).scalar_one()
    extras, hide = jsontext.stored(stored) or {}, hider(attempt.environment_id)
    script = [entry | {"when": hide(entry.get("when"))} for entry in extras.get("tools", [])]
    return script, extras.get("ignore", [])


def _answer(attempt: Attempt, row: ToolCall, script: list[dict[str, Any]], match: int | Divergence) -> dict[str, Any]:
    attempt.db.add(row)
    if isinstance(match, Divergence):
        row.call |= {"source": "refused", "error": match.reason, "divergence": asdict(match)}
        return {"error": match.reason}
    entry, row.entry = script[match], match
    answer = {"result": entry.get("result")} if entry.get("error") is None else {"error": entry["error"]}
    source = "recording" if attempt.mode == "replay" else "script"
    row.call |= {"source": source, **hider(attempt.environment_id)(answer)}
    return answer
