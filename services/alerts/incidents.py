"""Incidents. Each is stored in the transaction that queues its message, so there is one message for each."""

from typing import Any

from sqlmodel import col

from models.schemas.alerts import IncidentStatus, IncidentView
from models.schemas.base import Page, Paging
from models.tables.agents import Agent
from models.tables.alerts import Incident
from models.tables.base import now
from services.core.caller import Caller, read_page, save
from services.core.database import Session
from services.webhooks import messages, outbox

OPENED, RESOLVED = "alert.opened", "alert.resolved"


async def open_incident(db: Session, agent: Agent, message: str, **columns: Any) -> None:
    incident = Incident(environment_id=agent.environment_id, agent_id=agent.id, message=message, **columns)
    await _announce(db, await save(db, incident), OPENED, message)


async def end_incident(db: Session, incident: Incident, ending: str) -> None:
    incident.ended_at, incident.ending = now(), ending
    await _announce(db, incident, RESOLVED, ending)


async def _announce(db: Session, incident: Incident, event: str, words: str) -> None:
    shown = await view(db, incident)
    page = ("rollouts", incident.rollout) if incident.rollout else ("agents", shown.agent, "alerts")
    url = await messages.page_url(db, incident.environment_id, *page)
    told = shown.model_dump(mode="json") | {"text": f"{shown.agent}: {words}", "url": url}
    await outbox.emit(db, incident.environment_id, event, [told])


async def view(db: Session, incident: Incident) -> IncidentView:
    agent = await db.get_one(Agent, incident.agent_id)
    return IncidentView(**incident.model_dump(), agent=agent.name, status="ended" if incident.ended_at else "open")


async def list_incidents(
    caller: Caller, paging: Paging, agent: str | None = None, status: IncidentStatus | None = None
) -> Page[IncidentView]:
    query = caller.own(Incident)
    if agent is not None:
        query = query.filter_by(agent_id=(await caller.find(Agent, agent)).id)
    if status is not None:
        query = query.where(
            col(Incident.ended_at).is_(None) if status == "open" else col(Incident.ended_at).is_not(None)
        )
    rows, cursor = await read_page(caller.db, query, Incident.id, paging, newest_first=True)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)
