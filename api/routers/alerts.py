"""Alerts, and incidents."""

from api.auth import Member, Reader
from api.routes import Paged, PathId, make_router
from models.schemas.alerts import AlertView, IncidentStatus, IncidentView, NewAlert
from models.schemas.base import Page
from models.tables.alerts import Incident
from services.alerts import alerts, incidents

router = make_router("Alerts")


@router.post("/agents/{agent}/alerts", status_code=201)
async def create_alert(caller: Member, agent: str, body: NewAlert) -> AlertView:
    """It learns the usual levels from the latest runs, and tells the webhooks that take `alert.opened`."""
    return await alerts.view(caller.db, await alerts.create(caller, agent, body))


@router.get("/alerts")
async def list_alerts(caller: Reader, paging: Paged) -> Page[AlertView]:
    return await alerts.list_alerts(caller, paging)


@router.get("/agents/{agent}/alerts")
async def list_alerts_of_agent(caller: Reader, agent: str, paging: Paged) -> Page[AlertView]:
    return await alerts.list_alerts(caller, paging, agent)


@router.get("/agents/{agent}/alerts/{alert}")
async def get_alert(caller: Reader, agent: str, alert: str) -> AlertView:
    return await alerts.view(caller.db, await alerts.find(caller, agent, alert))


@router.delete("/agents/{agent}/alerts/{alert}", status_code=204)
async def delete_alert(caller: Member, agent: str, alert: str) -> None:
    """Its incidents stay, and those that are open end."""
    await alerts.delete(caller.db, await alerts.find(caller, agent, alert))


@router.get("/incidents")
async def list_incidents(
    caller: Reader, paging: Paged, agent: str | None = None, status: IncidentStatus | None = None
) -> Page[IncidentView]:
    """Newest first."""
    return await incidents.list_incidents(caller, paging, agent, status)


@router.get("/incidents/{incident}")
async def get_incident(caller: Reader, incident: PathId) -> IncidentView:
    return await incidents.view(caller.db, await caller.get(Incident, incident))


@router.post("/incidents/{incident}/accept")
async def accept_incident(caller: Member, incident: PathId) -> IncidentView:
    """Ends it, by taking the new level for the usual one. An incident that has ended stays as it is."""
    return await incidents.view(caller.db, await alerts.accept(caller, incident))
