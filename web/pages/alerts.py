"""An agent's Alerts tab."""

from fastapi import Response

from models.tables.agents import Agent
from services.alerts import alerts, incidents
from services.monitors import monitors
from web.visits import EVERYTHING, Visit, page_router

router = page_router("/agents/{name}/alerts")


@router.get("")
async def alerts_tab(visit: Visit, name: str) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    return visit.render(
        "agents/alerts.html",
        agent=agent,
        watching=(await alerts.list_alerts(caller, EVERYTHING, name)).items,
        incidents=await incidents.list_incidents(caller, visit.paging, name),
        monitors=[each.name for each in await monitors.of_agent(caller.db, agent)],
    )
