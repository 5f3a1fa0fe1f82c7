"""Writing many runs that ended elsewhere, and the tool calls of any production run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from models import jsontext
from models.tables.base import now
from models.tables.production import ProductionRun
from services import tool_calls
from services.database import Session, copy_rows
from services.secrets import hider

_JSON = ("usage", "input", "output", "error", "meta", "holds")
_PLAIN = tuple(name for name in ProductionRun.model_fields if name not in (*_JSON, "number"))


async def insert_runs(db: Session, runs: Sequence[ProductionRun]) -> None:
    rows = (
        [*(getattr(run, name) for name in _PLAIN), *(jsontext.to_store(getattr(run, name)) for name in _JSON)]
        for run in runs
    )
    await copy_rows(db, f"production_runs ({', '.join(_PLAIN + _JSON)})", rows)


async def insert_tool_calls(db: Session, environment_id: int, calls: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    """`calls` is by run id. They join the gateway's record: hidden as that is, and purged with it."""
    moment, hide = now(), hider(environment_id)
    rows = (
        (run_id, 0, number, moment, jsontext.dumps(hide(call)), True, False)
        for run_id, made in calls.items()
        for number, call in enumerate(made, 1)
    )
    await copy_rows(db, "tool_calls (run_id, attempt, number, created_at, call, lasting, resumable)", rows)


async def calls_of(db: Session, run_ids: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    """Every call in production is a real one, and counts whichever attempt made it."""
    return await tool_calls.calls_of(db, dict.fromkeys(run_ids, 0))


def answer_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """A call's `{result}` or `{error}`."""
    return {"result": call.get("result")} if call.get("error") is None else {"error": call["error"]}
