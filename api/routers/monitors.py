"""Monitors, their scores, and backfills of past runs."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader
from api.routes import Paged, PathId, edits, make_router
from models.schemas.base import Page
from models.schemas.monitors import (
    BackfillEstimate,
    BackfillView,
    MonitorChange,
    MonitorScores,
    MonitorView,
    NewBackfill,
    NewMonitor,
)
from models.schemas.production import Period
from models.tables.monitors import Backfill
from services.core.caller import Caller
from services.monitors import backfills, monitors, series

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for it to end.")]
_ONE = "/agents/{agent}/monitors/{monitor}"

router = make_router("Monitors")


@router.post("/agents/{agent}/monitors", status_code=201)
async def create_monitor(caller: Member, agent: str, body: NewMonitor) -> MonitorView:
    """It scores a sample of the agent's production runs that end from now on."""
    return await monitors.view(caller.db, await monitors.create(caller, agent, body))


@router.get("/monitors")
async def list_all_monitors(caller: Reader, paging: Paged) -> Page[MonitorView]:
    return await monitors.list_monitors(caller, None, paging)


@router.get("/agents/{agent}/monitors")
async def list_monitors(caller: Reader, agent: str, paging: Paged) -> Page[MonitorView]:
    return await monitors.list_monitors(caller, agent, paging)


@router.get(_ONE)
async def get_monitor(caller: Reader, agent: str, monitor: str) -> MonitorView:
    return await monitors.view(caller.db, await monitors.find(caller, agent, monitor))


async def _locked_view(caller: Caller, agent: str, monitor: str) -> MonitorView:
    return await monitors.view(caller.db, await monitors.find(caller, agent, monitor, locked=True))


@router.patch(_ONE)
@edits(_locked_view, locks=None)
async def change_monitor(caller: Member, agent: str, monitor: str, body: MonitorChange) -> MonitorView:
    """A paused monitor samples no runs, and scores none."""
    found = await monitors.find(caller, agent, monitor, locked=True)
    return await monitors.view(caller.db, await monitors.change(caller, found, body))


@router.delete(_ONE, status_code=204)
@edits(_locked_view, locks=None)
async def delete_monitor(caller: Member, agent: str, monitor: str) -> None:
    """The scores that it gave stay on their runs."""
    await monitors.delete(caller.db, await monitors.find(caller, agent, monitor, locked=True))


@router.get(f"{_ONE}/scores")
async def get_monitor_scores(
    caller: Reader, agent: str, monitor: str, period: Annotated[Period, Query()]
) -> MonitorScores:
    """Each score of the runs that started in a period: by version, and by hour or day."""
    return await series.read_scores(caller.db, await monitors.find(caller, agent, monitor), period)


@router.post(f"{_ONE}/estimate")
async def estimate_backfill(caller: Reader, agent: str, monitor: str, body: NewBackfill) -> BackfillEstimate:
    """What a backfill with this body would score, and cost."""
    return await backfills.estimate(caller, await monitors.find(caller, agent, monitor), body)


@router.post(f"{_ONE}/backfills", status_code=201)
async def start_backfill(caller: Member, agent: str, monitor: str, body: NewBackfill) -> BackfillView:
    """Scores the past runs that the monitor has not seen, has skipped or has broken on."""
    started = await backfills.start(caller, await monitors.find(caller, agent, monitor, locked=True), body)
    return await backfills.view(caller, started.id)


@router.get(f"{_ONE}/backfills")
async def list_backfills(caller: Reader, agent: str, monitor: str, paging: Paged) -> Page[BackfillView]:
    """Newest first."""
    return await backfills.list_backfills(caller, await monitors.find(caller, agent, monitor), paging)


@router.get("/backfills/{backfill}")
async def get_backfill(caller: Reader, backfill: PathId, wait: Wait = 0) -> BackfillView:
    await backfills.wait_for(caller.db, await caller.get(Backfill, backfill), wait)
    return await backfills.view(caller, backfill)


@router.post("/backfills/{backfill}/cancel")
async def cancel_backfill(caller: Member, backfill: PathId) -> BackfillView:
    """What it has scored stays. One that has ended stays as it is."""
    await backfills.stop(caller.db, (await caller.get(Backfill, backfill)).id)
    return await backfills.view(caller, backfill)
