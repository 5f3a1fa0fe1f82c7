"""Scheduled re-runs."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader
from api.routes import Paged, edits, make_router
from models.schemas.base import Page
from models.schemas.experiments import ExperimentView
from models.schemas.schedules import NewSchedule, ScheduleChange, ScheduleView
from models.tables.evals import Schedule
from services.experiments import views
from services.schedules import schedules

router = make_router("Schedules", "/schedules")


@router.post("", status_code=201)
async def create_schedule(caller: Member, body: NewSchedule) -> ScheduleView:
    """Each of its experiments is compared with the one before. A turn is skipped while the last is still running."""
    return await schedules.view(caller, await schedules.create_schedule(caller, body))


@router.get("")
async def list_schedules(
    caller: Reader, paging: Paged, of_eval: Annotated[str | None, Query(alias="eval")] = None
) -> Page[ScheduleView]:
    return await schedules.list_schedules(caller, paging, of_eval)


@router.get("/{schedule}")
async def get_schedule(caller: Reader, schedule: str) -> ScheduleView:
    return await schedules.view(caller, await caller.find(Schedule, schedule))


@router.patch("/{schedule}")
@edits(get_schedule, locks=Schedule)
async def change_schedule(caller: Member, schedule: str, body: ScheduleChange) -> ScheduleView:
    return await schedules.view(caller, await schedules.change_schedule(caller, schedule, body))


@router.delete("/{schedule}", status_code=204)
@edits(get_schedule, locks=Schedule)
async def delete_schedule(caller: Member, schedule: str) -> None:
    await schedules.delete_schedule(caller, schedule)


@router.post("/{schedule}/pause")
async def pause_schedule(caller: Member, schedule: str) -> ScheduleView:
    return await schedules.view(caller, await schedules.set_paused(caller, schedule, True))


@router.post("/{schedule}/resume")
async def resume_schedule(caller: Member, schedule: str) -> ScheduleView:
    return await schedules.view(caller, await schedules.set_paused(caller, schedule, False))


@router.post("/{schedule}/run", status_code=201)
async def run_schedule_now(caller: Member, schedule: str) -> ExperimentView:
    """Also while it is paused."""
    return await views.view_of(caller, await schedules.run_now(caller, schedule))


@router.get("/{schedule}/experiments")
async def list_experiments_of_schedule(caller: Reader, schedule: str, paging: Paged) -> Page[ExperimentView]:
    return await views.list_experiments(caller, paging, schedule_id=(await caller.find(Schedule, schedule)).id)
