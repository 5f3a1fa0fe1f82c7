"""Production runs and their metrics."""

from typing import Annotated

from fastapi import Depends, Query

from api.auth import Member, Reader
from api.exact import make_router
from api.params import IdempotencyKey, Paged
from models.shapes.base import Page
from models.shapes.production import (
    Metrics,
    MetricsQuery,
    NewRun,
    ProductionRunView,
    Report,
    Reported,
    RunFilter,
    SpanView,
)
from services.production import invoking, metrics, reading, reporting
from services.traces import settling

router = make_router("Production")

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to end or to ask a person.")]


@router.post("/agents/{agent}/runs", status_code=201)
async def invoke_agent(
    caller: Member, agent: str, body: NewRun, wait: Wait = 0, key: IdempotencyKey = None
) -> ProductionRunView:
    """Runs the live version, with its real tools and its memory."""
    run = await invoking.invoke(caller, agent, body, key)
    return await reading.view_for(caller, await invoking.wait_for(caller, run.id, wait))


@router.post("/runs")
async def report_runs(caller: Member, body: Report) -> Reported:
    """Stores runs that your own process made: all of them, or none. It is safe to send a batch again."""
    return await reporting.report(caller, body)


@router.get("/runs")
async def list_production_runs(
    caller: Reader, paging: Paged, wanted: Annotated[RunFilter, Depends()]
) -> Page[ProductionRunView]:
    """The last to arrive comes first. The runs of experiments are never here."""
    return await reading.list_runs(caller, wanted, paging)


@router.get("/runs/{run}")
async def get_production_run(caller: Reader, run: str, wait: Wait = 0) -> ProductionRunView:
    return await reading.view_for(caller, await invoking.wait_for(caller, run, wait))


@router.post("/runs/{run}/cancel")
async def cancel_production_run(caller: Member, run: str) -> ProductionRunView:
    """Takes its hold out of the Review queue. A run that has ended stays as it is."""
    return await reading.view_for(caller, await invoking.cancel(caller, run))


@router.get("/runs/{run}/spans")
async def list_spans(caller: Reader, run: str, paging: Paged) -> Page[SpanView]:
    """The steps of a run that came as a trace, by their start."""
    return await settling.list_spans(caller.db, await reading.find_run(caller, run), paging)


@router.get("/metrics")
async def get_metrics(caller: Reader, query: Annotated[MetricsQuery, Query()]) -> Metrics:
    """Of the finished production runs that started in a period."""
    return await metrics.read_metrics(caller, query)
