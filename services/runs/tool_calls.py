"""The gateway's record of the tools that runs called."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from models import jsontext
from services.core.database import Session, sql

KEPT_FOR = timedelta(days=90)


async def calls_of(db: Session, attempts: Mapping[str, int]) -> dict[str, list[dict[str, Any]]]:
    """For each run id, in order, the calls of the given attempt and all real ones. Runs without calls are left out."""
    query = "SELECT run_id, attempt, lasting, call FROM tool_calls WHERE run_id = ANY(:runs) ORDER BY run_id, number"
    calls: dict[str, list[dict[str, Any]]] = {}
    for run_id, attempt, lasting, call in await sql(db, query, runs=list(attempts)):
        if lasting or attempt == attempts[run_id]:
            calls.setdefault(run_id, []).append(jsontext.stored(call))
    return calls


def answer_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """A call's `{result}` or `{error}`."""
    return {"result": call.get("result")} if call.get("error") is None else {"error": call["error"]}


def as_script_entry(call: Mapping[str, Any]) -> dict[str, Any]:
    """The entry that answers the same call in the same way."""
    asked = call.get("asked", call["arguments"])
    return {"name": call["name"], "when": asked if isinstance(asked, dict) else None, **answer_of(call)}


async def first_refusals(db: Session, attempts: Mapping[str, int]) -> dict[str, str]:
    """By run id, why the first refused call of the given attempt was refused. Runs without one are left out."""
    query = """
        SELECT run_id, attempt, call FROM tool_calls
        WHERE run_id = ANY(:runs) AND strpos(call, '"divergence"') > 0 ORDER BY run_id, number
    """
    found: dict[str, str] = {}
    for run_id, attempt, stored in await sql(db, query, runs=list(attempts)):
        if attempt == attempts[run_id] and (divergence := jsontext.stored(stored).get("divergence")):
            found.setdefault(run_id, divergence["reason"])
    return found
