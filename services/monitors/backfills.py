"""Scoring past runs on request: what it would cost, starting and cancelling it, and feeding its runs to the queue."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from sqlmodel import select

from models import jsontext
from models.enums import SkipReason
from models.schemas.base import Page, Paging
from models.schemas.monitors import BackfillEstimate, BackfillView, NewBackfill
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.monitors import Backfill, Monitor
from scoring.errors import CallFailed
from scoring.evaluators.base import Evaluator, Message, ModelReply, UserCode, scores_of
from scoring.scores import Case
from services.core.caller import Caller, read_page, save
from services.core.database import Session, sql
from services.core.errors import Conflict, Invalid
from services.core.waiting import status_watch
from services.experiments.estimates import price_text
from services.experiments.reports import counted
from services.monitors import monitors, spending
from services.monitors.cases import CaseReader
from services.production import runs, sampling
from services.runs.answers import Usage

FED_AT_ONCE = 1000
# An estimate reads this many runs to see how many the filter lets through, and prices this many of those.
PROBED, PRICED = 200, 20
CHARACTERS_PER_TOKEN, TOKENS_PER_VERDICT = 4, 60

_IS_LAST_OF_SESSION = """
    session IS NOT NULL AND NOT EXISTS (
        SELECT FROM production_runs later WHERE later.session = run.session AND later.agent_id = run.agent_id
            AND (later.started_at, later.number) > (run.started_at, run.number) AND later.status <> 'cancelled'
    )
"""


def _candidates(monitor: Monitor, backfill: Backfill) -> tuple[str, dict[str, Any]]:
    """A query, and its values, for the runs that the backfill has yet to feed. The filter may still refuse some."""
    wanted = {name: monitor.filter[name] for name in sampling.COLUMNS if name in monitor.filter}
    key, conditions = "run.id", [f'run."{name}" = :{name}' for name in wanted]
    if monitor.unit == "session":
        key, conditions = "run.session", [_IS_LAST_OF_SESSION]
    query = f"""
        SELECT {key} AS key, started_at, number, created_at FROM production_runs run
        WHERE agent_id = :agent AND started_at >= :since AND (started_at, number) < (:reached_at, :reached_number)
            AND created_at <= :asked_at AND status IN ('completed', 'failed') AND NOT conversation_deleted
            AND {" AND ".join([sampling.is_sampled_sql(key, ":sample"), *conditions])}
            AND NOT EXISTS (SELECT FROM monitor_queue WHERE monitor_id = :monitor AND key = {key})
            AND NOT EXISTS (
                SELECT FROM monitored_runs done WHERE monitor_id = :monitor AND done.key = {key}
                    AND (scored_at >= run.created_at AND skipped IS NULL AND NOT broke OR scored_at > :asked_at)
            )
    """
    values = backfill.model_dump(include={"since", "sample", "reached_at", "reached_number"})
    return query, values | wanted | {"agent": monitor.agent_id, "monitor": monitor.id, "asked_at": backfill.created_at}


async def _planned(caller: Caller, monitor: Monitor, request: NewBackfill) -> Backfill:
    until = request.until or now()
    if request.since >= until:
        raise Invalid("It must be earlier than `until`, which by default is now.", "since")
    if request.max_cost is not None:
        await monitors.require_prices(caller, await _evaluators(caller.db, monitor), "max_cost")
    backfill = Backfill(
        environment_id=monitor.environment_id,
        monitor_id=monitor.id,
        since=request.since,
        until=until,
        sample=monitor.sample if request.sample is None else request.sample,
        max_cost=monitor.daily_cost_limit if request.max_cost is None else request.max_cost,
        created_by=caller.name,
        reached_at=until,
    )
    query, values = _candidates(monitor, backfill)
    backfill.runs = (await sql(caller.db, f"SELECT count(*) FROM ({query}) wanted", **values)).scalar_one()
    return backfill


async def _evaluators(db: Session, monitor: Monitor) -> list[Evaluator[Any]]:
    return monitors.built(await monitors.stored_evaluators(db, monitor))


async def estimate(caller: Caller, monitor: Monitor, request: NewBackfill) -> BackfillEstimate:
    """It calls no model."""
    db, backfill, reader = caller.db, await _planned(caller, monitor, request), CaseReader(monitor)
    query, values = _candidates(monitor, backfill)
    probe = f"SELECT key FROM ({query}) wanted ORDER BY md5(key) LIMIT {PROBED}"
    keys = await reader.first_keys(db, (await sql(db, probe, **values)).scalars().all())
    probed = list((await reader.load(db, keys)).values())
    matching = await asyncio.to_thread(lambda: [each for each in probed if reader.matches(each)])
    answered, each_stands_for = [each for each in matching if each.answered], backfill.runs / (len(probed) or 1)
    per_run, basis = await _cost_of_one(db, monitor, [reader.case(each) for each in answered[:PRICED]])
    count = round(len(matching) * each_stands_for)
    cost = None if per_run is None else per_run * len(answered) * each_stands_for
    about = "About " if len(matching) < len(probed) < backfill.runs else ""
    message = f"{about}{counted(count, monitor.unit)} {'at no cost' if cost == 0 else price_text(cost)}{basis}."
    if cost and backfill.max_cost is not None and cost > backfill.max_cost:
        message += f" It would stop at ${backfill.max_cost:g}; give a higher `max_cost` to score them all."
    return BackfillEstimate(runs=count, cost=cost, max_cost=backfill.max_cost, message=message)


class _Rehearsal:
    """`Calls` that make none, and note about how many tokens each would take."""

    def __init__(self) -> None:
        self.usage: Usage = []

    def _note(self, model: str, sent: Any, output_tokens: int) -> CallFailed:
        tokens = len(json.dumps(sent, ensure_ascii=False)) // CHARACTERS_PER_TOKEN
        self.usage.append({"model": model, "input_tokens": tokens, "output_tokens": output_tokens})
        return CallFailed("This is an estimate.")

    async def ask_model(self, model: str, messages: list[Message], **options: Any) -> ModelReply:
        verdicts = options.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("required", [""])
        raise self._note(model, messages, TOKENS_PER_VERDICT * len(verdicts))

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        raise self._note(model, texts, 0)

    async def call_code(self, code: UserCode, request: dict[str, Any]) -> Any:
        raise CallFailed("This is an estimate.")


async def _cost_of_one(db: Session, monitor: Monitor, cases: Sequence[Case]) -> tuple[float | None, str]:
    """And what that goes by, to end a sentence."""
    judges = [each for each in await _evaluators(db, monitor) if each.models()]
    if not judges or not cases:
        return 0, ""
    if (usual := await spending.usual_cost(db, monitor.id)) is not None:
        return usual, ", going by what this monitor has spent"
    calls = _Rehearsal()
    for case in cases:
        for judge in judges:
            await scores_of(judge, case, calls)
    cost = (await runs.prices_of(db, monitor.environment_id)).cost(calls.usage)
    return (None, "") if cost is None else (cost / len(cases), ", going by the length of the prompts")


async def start(caller: Caller, monitor: Monitor, request: NewBackfill) -> Backfill:
    """`monitor` is locked."""
    if monitor.paused:
        raise Conflict(f"The monitor {monitor.name!r} is paused. Resume it first.")
    if other := await running(caller.db, monitor.id):
        raise Conflict(f"Backfill {other.id} is still scoring past runs. Wait for it, or cancel it.")
    backfill = await _planned(caller, monitor, request)
    if not backfill.runs:
        backfill.status, backfill.finished_at = "completed", now()
    return await save(caller.db, backfill)


async def running(db: Session, monitor_id: int) -> Backfill | None:
    return (await db.exec(select(Backfill).filter_by(monitor_id=monitor_id, status="running"))).first()


_FEED = """
    INSERT INTO monitor_queue (monitor_id, key, due_at, backfill_id)
    SELECT :monitor, key, CAST(value AS timestamptz) + make_interval(secs => :delay), :backfill
    FROM json_each_text(CAST(:arrivals AS json)) ORDER BY key COLLATE "C" ON CONFLICT DO NOTHING
"""


async def feed(db: Session, monitor: Monitor, backfill_id: int) -> None:
    """Put its next runs in the queue or, once it has none left there or anywhere, end it."""
    if (backfill := await _locked_if_running(db, backfill_id)) is None:
        return
    query, values = _candidates(monitor, backfill)
    found = (await sql(db, f"{query} ORDER BY started_at DESC, number DESC LIMIT {FED_AT_ONCE}", **values)).all()
    if found:
        arrivals = jsontext.dumps({run.key: run.created_at.isoformat() for run in found})
        delay = monitor.idle_seconds if monitor.unit == "session" else 0
        await sql(db, _FEED, monitor=monitor.id, backfill=backfill.id, arrivals=arrivals, delay=delay)
        backfill.reached_at, backfill.reached_number = found[-1].started_at, found[-1].number
        return
    # What is left is sessions that are not idle yet. They are scored as live ones.
    query = "UPDATE monitor_queue SET backfill_id = NULL WHERE monitor_id = :monitor AND backfill_id = :id"
    await sql(db, query, monitor=monitor.id, id=backfill.id)
    backfill.status, backfill.finished_at, backfill.runs = "completed", now(), backfill.done


async def stop(db: Session, backfill_id: int, reason: SkipReason | None = None) -> None:
    """Stop it for a reason or, without one, cancel it. What it has scored stays."""
    backfill = await _locked_if_running(db, backfill_id)
    if backfill is None:
        return
    query = "DELETE FROM monitor_queue WHERE monitor_id = :monitor AND backfill_id = :id"
    await sql(db, query, monitor=backfill.monitor_id, id=backfill.id)
    backfill.finished_at = now()
    if reason and backfill.done >= backfill.runs:
        backfill.status = "completed"
    else:
        backfill.status, backfill.stop_reason = "stopped" if reason else "cancelled", reason
    await db.flush()


async def _locked_if_running(db: Session, backfill_id: int) -> Backfill | None:
    """Its monitor is locked first, as by all that write to a monitor's tables."""
    await db.exec(
        select(Monitor.id).join(Backfill).where(Backfill.id == backfill_id).with_for_update(key_share=True, of=Monitor)
    )
    backfill = await db.get(Backfill, backfill_id, populate_existing=True)
    return backfill if backfill and backfill.status == "running" else None


_RUNNING = status_watch("backfills")


async def wait_for(db: Session, backfill: Backfill, seconds: float) -> None:
    if backfill.status == "running":
        await _RUNNING.wait(db, backfill.id, seconds)


async def view(caller: Caller, backfill_id: int) -> BackfillView:
    backfill = await caller.get(Backfill, backfill_id)
    await caller.db.refresh(backfill)
    monitor = await caller.db.get_one(Monitor, backfill.monitor_id)
    agent = await caller.db.get_one(Agent, monitor.agent_id)
    return BackfillView(**backfill.model_dump(), agent=agent.name, monitor=monitor.name)


async def list_backfills(caller: Caller, monitor: Monitor, paging: Paging) -> Page[BackfillView]:
    query = caller.own(Backfill).filter_by(monitor_id=monitor.id)
    rows, cursor = await read_page(caller.db, query, Backfill.id, paging, newest_first=True)
    return Page(items=[await view(caller, row.id) for row in rows], next=cursor)
