"""How production runs are stored: in bulk, with their tool calls, and with their secret fields hidden."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from models import jsontext
from models.tables.base import now
from models.tables.production import ProductionRun
from services import tool_calls
from services.database import Session, copy_rows, sql
from services.secrets import hider, seal, unseal

_JSON = ("usage", "input", "output", "error", "meta", "holds")
_PLAIN = tuple(name for name in ProductionRun.model_fields if name not in (*_JSON, "number"))


def set_content(run: ProductionRun, side: Literal["input", "output"], value: Any) -> None:
    """For an invoked run, whose agent and caller need the value as it is. All other readers find it hidden."""
    hidden = hider(run.environment_id)(value)
    setattr(run, side, hidden)
    if hidden != value:
        run.encrypted = seal(unseal(run.encrypted) | {side: value})


def original_content(run: ProductionRun) -> dict[str, Any]:
    """`input` and `output` with their secret fields. Only for the run's agent, and for whoever invoked it."""
    return {"input": run.input, "output": run.output} | unseal(run.encrypted)


def hidden_content(run: ProductionRun) -> dict[str, Any]:
    """`input` and `output` for anyone else."""
    content = {"input": run.input, "output": run.output}
    # The first release stored an invoked run's as they came, and a migration has no key to hide them with.
    return dict(hider(run.environment_id)(content)) if run.source == "invoked" else content


async def erase_content(db: Session, environment_id: int, run_ids: Sequence[str]) -> None:
    """Erase all that was said and done in these finished runs. What the metrics count stays."""
    runs = """
        UPDATE production_runs SET input = NULL, output = NULL, encrypted = NULL, error = NULL, meta = NULL,
            holds = '[]'
        WHERE id = ANY(:ids)
    """
    spans = """
        DELETE FROM trace_spans WHERE environment_id = :environment
            AND trace_id IN (SELECT key FROM production_runs WHERE id = ANY(:ids) AND source = 'trace')
    """
    await sql(db, runs, ids=list(run_ids))
    await sql(db, spans, environment=environment_id, ids=list(run_ids))
    for table in ("tool_calls", "holds"):
        await sql(db, f"DELETE FROM {table} WHERE run_id = ANY(:ids)", ids=list(run_ids))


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
