"""An agent's monitors, and each one's scores, settings and backfills."""

from datetime import timedelta

from fastapi import Response

from models.schemas.base import Paging
from models.schemas.production import Period
from models.tables.agents import Agent
from models.tables.base import now
from services.annotations import correction
from services.monitors import backfills, monitors, series
from web import lookups
from web.pages.production import PERIODS, Days
from web.visits import Visit, page_router

router = page_router("/agents/{agent}/monitors")

RECENT_BACKFILLS = Paging(10)


@router.get("")
async def monitors_tab(visit: Visit, agent: str) -> Response:
    return visit.render(
        "monitors/list.html",
        agent=await visit.caller.find(Agent, agent),
        monitors=await monitors.list_monitors(visit.caller, agent, visit.paging),
        evaluators=await lookups.all_evaluators(visit.caller),
    )


@router.get("/{name}")
async def monitor_page(visit: Visit, agent: str, name: str, days: Days = "1") -> Response:
    caller = visit.caller
    monitor = await monitors.find(caller, agent, name)
    return visit.render(
        "monitors/monitor.html",
        agent=await caller.find(Agent, agent),
        monitor=await monitors.view(caller.db, monitor),
        scored=await series.read_scores(caller.db, monitor, Period(since=now() - timedelta(days=int(days)))),
        corrected=(await correction.of_monitor(caller, monitor)).items,
        backfills=await backfills.list_backfills(caller, monitor, RECENT_BACKFILLS),
        evaluators=await lookups.all_evaluators(visit.caller),
        periods=PERIODS,
        days=int(days),
        week_ago=now() - timedelta(days=7),
    )
