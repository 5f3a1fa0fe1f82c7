"""Making, changing and showing monitors."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.monitors import MonitorChange, MonitorView, NewMonitor
from models.tables.agents import Agent, Model
from models.tables.evals import Evaluator
from models.tables.monitors import Backfill, Monitor
from scoring.evaluators import base, from_pinned
from services.agents.prices import Prices
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, Invalid, NotFound
from services.evaluators import evaluators
from services.monitors import cells, spending

MOST_PER_AGENT = 50


async def lookup(db: Session, agent: Agent, name: str, *, locked: bool = False) -> Monitor | None:
    query = select(Monitor).filter_by(agent_id=agent.id, name=name).execution_options(populate_existing=True)
    return (await db.exec(query.with_for_update(key_share=True) if locked else query)).first()


async def find(caller: Caller, agent: str, name: str, *, locked: bool = False, field: str = "") -> Monitor:
    """A missing one is a 404, or a 422 when its name came in the body's `field`."""
    if monitor := await lookup(caller.db, await caller.find(Agent, agent), name, locked=locked):
        return monitor
    message = f"The agent {agent!r} has no monitor named {name!r}."
    raise Invalid(message, field) if field else NotFound(message)


async def of_agent(db: Session, agent: Agent) -> Sequence[Monitor]:
    return (await db.exec(select(Monitor).filter_by(agent_id=agent.id).order_by(col(Monitor.id)))).all()


async def stored_evaluators(db: Session, monitor: Monitor) -> list[Evaluator]:
    """Its evaluators as they read now, in its order."""
    query = select(Evaluator).filter_by(environment_id=monitor.environment_id, deleted=False)
    found = await db.exec(query.where(Evaluator.answers_to(monitor.evaluators)))
    by_name = {name: each for each in found for name in each.names}
    return [by_name[name] for name in monitor.evaluators if name in by_name]


def built(stored: Sequence[Evaluator]) -> list[base.Evaluator[Any]]:
    return [from_pinned(evaluators.pinned_copy(each)) for each in stored]


async def create(caller: Caller, agent_name: str, request: NewMonitor, origin: str | None = None) -> Monitor:
    agent = await caller.find(Agent, agent_name)
    await lock(caller.db, f"monitors {agent.id}")
    others = await of_agent(caller.db, agent)
    if request.name in [each.name for each in others]:
        raise Conflict(f"The agent {agent.name!r} already has a monitor {request.name!r}. Choose another name.", "name")
    if len(others) >= MOST_PER_AGENT:
        raise Conflict(f"An agent may have at most {MOST_PER_AGENT} monitors. Delete one first.")
    columns = request.model_dump() | await checked(caller, request)
    monitor = Monitor(environment_id=caller.environment_id, agent_id=agent.id, created_by=caller.name, **columns)
    monitor.origin = origin
    return await save(caller.db, monitor)


async def change(caller: Caller, monitor: Monitor, request: MonitorChange) -> Monitor:
    """It holds for the runs that are scored from now on."""
    given = request.model_dump(exclude_unset=True)
    whole = MonitorChange(**(monitor.model_dump(include=set(MonitorChange.model_fields)) | given))
    # Pausing must work whatever has become of its evaluators.
    monitor.sqlmodel_update(given if given.keys() <= {"paused"} else given | await checked(caller, whole))
    return await save(caller.db, monitor)


async def checked(caller: Caller, settings: MonitorChange) -> dict[str, Any]:
    """The columns that differ from the request's fields, once its evaluators are known to work in production."""
    stored = await evaluators.find_all(caller, settings.evaluators)
    for index, (row, evaluator) in enumerate(zip(stored, built(stored), strict=True)):
        if need := _unmet_need(evaluator):
            raise Invalid(f"{row.name!r} needs {need}, which production does not have.", f"evaluators.{index}")
    if settings.daily_cost_limit is not None:
        await require_prices(caller, built(stored), "daily_cost_limit")
    wanted = {name: value for name, value in settings.filter.model_dump().items() if value}
    return {"evaluators": [each.name for each in stored], "filter": wanted}


def _unmet_need(evaluator: base.Evaluator[Any]) -> str | None:
    if evaluator.is_relative:
        return "a baseline's answer to the same input"
    if evaluator.reads_all_runs:
        return "a whole dataset"
    return "an expected answer" if evaluator.needs_expected() else None


async def require_prices(caller: Caller, used: Sequence[base.Evaluator[Any]], field: str) -> None:
    for name in {name for evaluator in used for name in evaluator.models().values()}:
        model = await caller.find(Model, name, field=field)
        if Prices([model]).cost([{"model": model.name, "input_tokens": 1, "output_tokens": 0}]) is None:
            raise Invalid(f"The model {model.name!r} has no price, so no limit could be kept. Give it one.", field)


async def delete(db: Session, monitor: Monitor) -> None:
    """Its counts and plots go. The scores that it gave stay on their runs."""
    await db.delete(monitor)
    await db.flush()
    for table in ("monitor_queue", "monitored_runs", "monitor_cells"):
        await sql(db, f"DELETE FROM {table} WHERE monitor_id = :id", id=monitor.id)


class Backlog(NamedTuple):
    """The live runs that wait for a monitor, and since when the oldest has been due. A session that goes on is not."""

    waiting: int
    waiting_since: datetime | None


async def backlog(db: Session, monitor_id: int) -> Backlog:
    query = """
        SELECT count(*), min(due_at) FILTER (WHERE due_at <= now()) FROM monitor_queue
        WHERE monitor_id = :id AND backfill_id IS NULL
    """
    return Backlog(*(await sql(db, query, id=monitor_id)).one())


async def view(db: Session, monitor: Monitor) -> MonitorView:
    budget, stored = await spending.budget_today(db, monitor), await stored_evaluators(db, monitor)
    running = select(Backfill.id).filter_by(monitor_id=monitor.id, status="running")
    return MonitorView(
        **monitor.model_dump(exclude={"evaluators"}),
        **(await backlog(db, monitor.id))._asdict(),
        agent=(await db.get_one(Agent, monitor.agent_id)).name,
        evaluators=[each.name for each in stored],
        counts=await cells.counts(db, monitor.id),
        cost_today=budget.cost,
        skipping=budget.refusal if budget.refusal and any(each.models() for each in built(stored)) else None,
        backfill=(await db.exec(running)).first(),
    )


async def list_monitors(caller: Caller, agent: str | None, paging: Paging) -> Page[MonitorView]:
    """Of one agent or of all, oldest first."""
    query = caller.own(Monitor)
    if agent is not None:
        query = query.filter_by(agent_id=(await caller.find(Agent, agent)).id)
    rows, cursor = await read_page(caller.db, query, Monitor.id, paging)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)
