"""Making, showing and deleting alerts, and accepting what one has found."""

import asyncio
from collections.abc import Sequence
from typing import Any, get_args

from sqlmodel import col, select

from models.enums import Watched
from models.schemas.alerts import AlertView, NewAlert
from models.schemas.base import Page, Paging
from models.tables.agents import Agent
from models.tables.alerts import Alert, Incident
from models.tables.base import now
from services.alerts import figures, incidents
from services.alerts.figures import Figure, Source, Subject
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, Invalid, NotFound
from services.monitors import monitors
from services.webhooks import outbox

MOST_PER_AGENT = 20
# How many past runs a new alert learns its usual levels from.
HISTORY = 2000
_OF_MONITOR = ("scores", "scoring")


async def of_agent(db: Session, agent: Agent) -> Sequence[Alert]:
    return (await db.exec(select(Alert).filter_by(agent_id=agent.id).order_by(col(Alert.id)))).all()


async def find(caller: Caller, agent: str, name: str) -> Alert:
    query = select(Alert).filter_by(agent_id=(await caller.find(Agent, agent)).id, name=name)
    if alert := (await caller.db.exec(query)).first():
        return alert
    raise NotFound(f"The agent {agent!r} has no alert named {name!r}.")


async def create(caller: Caller, agent_name: str, request: NewAlert) -> Alert:
    agent = await caller.find(Agent, agent_name)
    await lock(caller.db, f"alerts {agent.id}")
    others = await of_agent(caller.db, agent)
    if request.name in [each.name for each in others]:
        raise Conflict(f"The agent {agent.name!r} already has an alert {request.name!r}. Choose another name.", "name")
    if len(others) >= MOST_PER_AGENT:
        raise Conflict(f"An agent may have at most {MOST_PER_AGENT} alerts. Delete one first.")
    monitor = await monitors.find(caller, agent_name, request.monitor, field="monitor") if request.monitor else None
    columns: dict[str, Any] = request.model_dump() | {"watch": _watched(request)}
    alert = Alert(environment_id=caller.environment_id, agent_id=agent.id, created_by=caller.name, **columns)
    source = await Source.of(caller.db, alert, monitor)
    _require_scores(source)
    known: dict[Subject, Figure] = {}
    values = figures.grouped(known, await source.latest(HISTORY), now().timestamp())
    await asyncio.to_thread(lambda: [figure.detector.learn(value.badness) for figure, value in values])
    figures.store(alert, known)
    return await save(caller.db, alert)


def _watched(request: NewAlert) -> list[str]:
    possible = [each for each in get_args(Watched) if request.monitor or each not in _OF_MONITOR]
    watch = [each for each in get_args(Watched) if each in (request.watch or possible)]
    if request.monitor is None and (request.scores or set(watch) & set(_OF_MONITOR)):
        raise Invalid("Name the monitor whose scores are to be watched.", "monitor")
    if request.scores and "scores" not in watch:
        raise Invalid("These would not be watched: add `scores` to `watch`.", "scores")
    if request.monitor and not set(watch) & set(_OF_MONITOR):
        raise Invalid("It would not be watched: add `scores` or `scoring` to `watch`.", "monitor")
    return watch


def _require_scores(source: Source) -> None:
    """An alert on a misspelt score would stay silent for ever."""
    given = [(name, evaluator) for name, (evaluator, _, _) in source.evaluators.items()]
    for index, wanted in enumerate(source.alert.scores):
        names = [(evaluator, each) for by, evaluator in given for each in (wanted, wanted.removeprefix(f"{by}."))]
        if not any(name in evaluator.score_names(None) or evaluator.may_give(name) for evaluator, name in names):
            known = ", ".join(name for _, evaluator in given for name in evaluator.score_names(None))
            raise Invalid(f"The monitor gives no score {wanted!r}; it gives: {known}.", f"scores.{index}")


async def open_incidents(db: Session, alert: Alert) -> Sequence[Incident]:
    query = select(Incident).filter_by(alert_id=alert.id, ended_at=None).execution_options(populate_existing=True)
    return (await db.exec(query)).all()


async def delete(db: Session, alert: Alert) -> None:
    """Its incidents stay, and those that are open end."""
    if await db.get(Alert, alert.id, with_for_update=True) is None:
        return
    for incident in await open_incidents(db, alert):
        await incidents.end_incident(db, incident, f"The alert {alert.name!r} was deleted, which ends its incident.")
    await db.flush()
    await db.delete(alert)
    await sql(db, "DELETE FROM alert_inputs WHERE alert_id = :id", id=alert.id)


async def accept(caller: Caller, incident_id: int) -> Incident:
    """End an incident by taking the new level for the usual one."""
    incident = await caller.get(Incident, incident_id)
    query = select(Alert).filter_by(id=incident.alert_id).with_for_update(key_share=True)
    alert = (await caller.db.exec(query)).first()
    await caller.db.refresh(incident)
    if alert is None or incident.ended_at:
        return incident
    if incident.kind == "scoring":
        raise Conflict("This incident ends when the monitor scores again. Mend the monitor, or delete the alert.")
    known = figures.load(alert)
    [figure] = [
        each for subject, each in known.items() if (subject.kind, subject.name) == (incident.kind, incident.figure)
    ]
    figure.detector.accept()
    figures.store(alert, known)
    ending = f"{caller.name} accepted {figure.view().text} as the usual level of the {figure.subject.title}."
    await incidents.end_incident(caller.db, incident, ending)
    return incident


async def view(db: Session, alert: Alert) -> AlertView:
    return AlertView(
        **alert.model_dump(exclude={"figures"}),
        agent=(await db.get_one(Agent, alert.agent_id)).name,
        figures=[each.view() for each in figures.load(alert).values()],
        open_incidents=len(await open_incidents(db, alert)),
        webhooks=len(await outbox.listeners(db, alert.environment_id, incidents.OPENED)),
    )


async def list_alerts(caller: Caller, paging: Paging, agent: str | None = None) -> Page[AlertView]:
    query = caller.own(Alert)
    if agent is not None:
        query = query.filter_by(agent_id=(await caller.find(Agent, agent)).id)
    rows, cursor = await read_page(caller.db, query, Alert.id, paging)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)
