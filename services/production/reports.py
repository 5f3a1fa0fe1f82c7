"""Runs that the user's own process reports, and all that follows from any production run's end."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from models.schemas.production import Report, Reported, ReportedRun, ReportedToolCall
from models.tables.base import now
from models.tables.production import ProductionRun
from services.agents.prices import Prices
from services.core.caller import Caller
from services.core.database import Session, lock, sql
from services.core.secrets import redactor
from services.production import alert_inputs, collection, conversations, feedback, runs, sampling
from services.production.metrics import Tally
from services.production.runs import agent_names, cost_of, unindex
from services.runs import trace_context
from services.runs.tool_calls import answer_of
from services.webhooks import outbox

_TOLD = ("id", "version", "capability", "source", "key", "session", "status", "duration", "error_code")


async def finished(db: Session, environment_id: int, runs: Sequence[ProductionRun], tally: Tally | None = None) -> None:
    """`tally` holds any other changes to the metrics that this transaction makes."""
    names = await agent_names(db, (run.agent_id for run in runs))
    for status in {run.status for run in runs}:
        events = (_event(run, names[run.agent_id]) for run in runs if run.status == status)
        await outbox.emit(db, environment_id, f"run.{status}", events)
    await conversations.update_conversations(db, environment_id, runs)
    await feedback.attach_early(db, environment_id, runs)
    await collection.collect(db, runs)
    await sampling.enqueue(db, runs)
    await alert_inputs.add_ended(db, runs)
    await unindex(db, [run.id for run in runs])
    # Last, because every run of an agent wants these rows, and they stay locked until the commit.
    tally = tally or Tally()
    tally.add(runs)
    await tally.write(db)


def _event(run: ProductionRun, agent: str) -> dict[str, Any]:
    return {**{name: getattr(run, name) for name in _TOLD}, "agent": agent, "cost": cost_of(run.usage)}


async def report(caller: Caller, batch: Report) -> Reported:
    """All of a batch is stored, or none. The first report of a run stands."""
    db, environment_id = caller.db, caller.environment_id
    ids = [
        None if is_ours else runs.run_id_for(environment_id, "reported", run.agent, run.id)
        for run, is_ours in zip(batch.runs, await _are_our_calls(db, batch.runs), strict=True)
    ]
    await lock(db, f"arriving runs {environment_id}")
    query = "SELECT id FROM production_runs WHERE id = ANY(:ids)"
    known = set((await sql(db, query, ids=list(filter(None, ids)))).scalars())
    new: dict[str, ReportedRun] = {}
    for run_id, run in zip(ids, batch.runs, strict=True):
        if run_id is not None and run_id not in known:
            new.setdefault(run_id, run)
    agents = await runs.agent_ids(db, environment_id, (run.agent for run in new.values()))
    prices = await runs.prices_of(db, environment_id)
    rows = await asyncio.to_thread(
        lambda: [_row(run_id, environment_id, agents[run.agent], run, prices) for run_id, run in new.items()]
    )
    await runs.insert_runs(db, rows)
    calls = {run_id: [_call(call) for call in run.tool_calls] for run_id, run in new.items()}
    await runs.insert_tool_calls(db, environment_id, calls)
    await finished(db, environment_id, rows)
    return Reported(ids=ids, stored=len(rows))


async def _are_our_calls(db: Session, runs: Sequence[ReportedRun]) -> list[bool]:
    """We have our own record of a call that we made, perhaps in an experiment."""
    named = await trace_context.are_our_runs(db, [(run.context_run_id, _start_of(run)) for run in runs])
    return [
        is_named or trace_context.is_signed(run.signature, _start_of(run).timestamp())
        for run, is_named in zip(runs, named, strict=True)
    ]


def _start_of(run: ReportedRun) -> datetime:
    return run.started_at or now() - timedelta(seconds=run.duration or 0)


def _call(call: ReportedToolCall) -> dict[str, Any]:
    return {"name": call.name, "arguments": call.arguments, **answer_of(vars(call))}


def _row(run_id: str, environment_id: int, agent_id: int, run: ReportedRun, prices: Prices) -> ProductionRun:
    took, redact = timedelta(seconds=run.duration or 0), redactor(environment_id)
    started_at = _start_of(run)
    return ProductionRun(
        id=run_id,
        environment_id=environment_id,
        agent_id=agent_id,
        version=run.version,
        capability=run.capability,
        source="reported",
        key=run.id,
        session=run.session,
        user=run.user,
        status="completed" if run.error is None else "failed",
        started_at=started_at,
        finished_at=started_at + took,
        duration=run.duration,
        usage=runs.by_model([vars(entry) for entry in run.usage], prices),
        error_code=None if run.error is None else "reported",
        input=redact(run.input),
        output=redact(run.output),
        error=run.error,
        meta=redact(run.metadata),
        holds=[dict(hold) | {"item": redact(hold.item)} for hold in run.holds],
    )
