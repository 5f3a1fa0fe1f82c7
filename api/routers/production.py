"""Runs of either kind by their id, production's runs, traces and metrics, and the Review queue."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from api.auth import Member, Reader
from api.routes import ExactRoute, IdempotencyKey, Paged, PathId, make_router
from models.enums import HoldStatus
from models.schemas.base import Page
from models.schemas.experiments import ExperimentRunView
from models.schemas.production import (
    Decision,
    HoldView,
    ItemSource,
    Metrics,
    MetricsQuery,
    NewRun,
    ProductionRunView,
    Report,
    Reported,
    RunFilter,
)
from services.core.errors import DomainError
from services.experiments import results
from services.production import collection, invocations, metrics, otlp, reports, runs, search, traces
from services.runs import holds
from services.runs.ids import in_experiment

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to end or to ask a person.")]
_EXPORT = {"requestBody": {"required": True, "content": {otlp.PROTOBUF: {}, otlp.JSON: {}}}}

router = make_router("Production")


@router.post("/agents/{agent}/runs", status_code=201)
async def invoke_agent(
    caller: Member, agent: str, body: NewRun, wait: Wait = 0, key: IdempotencyKey = None
) -> ProductionRunView:
    """Runs the live version, with its real tools and its memory."""
    run = await invocations.invoke(caller, agent, body, key)
    return await runs.view_for(caller, await invocations.wait_for(caller, run.id, wait))


@router.post("/runs")
async def report_runs(caller: Member, body: Report) -> Reported:
    """Stores runs that your own process made: all of them, or none. It is safe to send a batch again."""
    return await reports.report(caller, body)


async def _run_filter(wanted: Annotated[RunFilter, Query()]) -> RunFilter:
    return wanted


@router.get("/runs")
async def list_production_runs(
    caller: Reader, paging: Paged, wanted: Annotated[RunFilter, Depends(_run_filter)]
) -> Page[ProductionRunView]:
    """The last to start comes first. The runs of experiments are never here.

    A page of a search may be short, or empty, and still have a `next`.
    """
    return await search.list_runs(caller, wanted, paging)


@router.get("/runs/{run}")
async def get_run(caller: Reader, run: str, wait: Wait = 0) -> ProductionRunView | ExperimentRunView:
    """A production run or an experiment's. Only the latter has `experiment`."""
    if place := in_experiment(run):
        return await results.read_run(caller, *place, wait)
    return await runs.view_for(caller, await invocations.wait_for(caller, run, wait))


@router.post("/runs/{run}/cancel")
async def cancel_production_run(caller: Member, run: str) -> ProductionRunView:
    """Takes its hold out of the Review queue. A run that has ended stays as it is."""
    return await runs.view_for(caller, await invocations.cancel(caller, run))


@router.get("/runs/{run}/items")
async def list_items_of_run(caller: Reader, run: str) -> Page[ItemSource]:
    """The items that were made from a run of either kind, and that their datasets' drafts still have."""
    await get_run(caller, run)
    return Page(items=await collection.items_of_run(caller, run))


@router.get("/metrics")
async def get_metrics(caller: Reader, query: Annotated[MetricsQuery, Query()]) -> Metrics:
    """Of the finished production runs that started in a period."""
    return await metrics.read_metrics(caller, query)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _OtlpRoute(ExactRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def refusing_as_otlp(request: Request) -> Response:
            try:
                return await handle(request)
            except DomainError as error:
                media_type = otlp.PROTOBUF if _media_type(request) == otlp.PROTOBUF else otlp.JSON
                return Response(otlp.write_error(media_type, str(error)), error.status, media_type=media_type)

        return refusing_as_otlp


traces_router = make_router("Production")
for_exporters = APIRouter(route_class=_OtlpRoute, include_in_schema=False)


@for_exporters.post("/v1/traces")
@traces_router.post("/traces", openapi_extra=_EXPORT)
async def export_traces(caller: Member, request: Request) -> Response:
    """Takes OpenTelemetry traces, here or at `/v1/traces`. Each becomes a run a moment after its root span arrives."""
    media_type, encoding = _media_type(request), request.headers.get("content-encoding", "identity").lower()
    await caller.db.commit()  # A slow upload must not hold a connection.
    return Response(await traces.receive(caller, await request.body(), media_type, encoding), media_type=media_type)


holds_router = make_router("Review queue", "/holds")


@holds_router.get("")
async def list_holds(
    caller: Reader,
    paging: Paged,
    status: HoldStatus | Literal["all"] = "pending",
    agent: str | None = None,
    run: str | None = None,
) -> Page[HoldView]:
    """Oldest first."""
    return await holds.list_holds(caller, paging, None if status == "all" else status, agent, run)


@holds_router.get("/{hold}")
async def get_hold(caller: Reader, hold: PathId) -> HoldView:
    return await holds.view(caller.db, await holds.find_hold(caller, hold))


@holds_router.post("/{hold}/decide")
async def decide_hold(caller: Member, hold: PathId, body: Decision) -> HoldView:
    """Approve, reject or edit; the run then goes on. The first decision stands."""
    return await holds.view(caller.db, await holds.decide(caller, hold, body))
