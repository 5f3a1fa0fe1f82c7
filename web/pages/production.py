"""Production: the dashboard, runs and the Review queue."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from fastapi.responses import RedirectResponse

from models.enums import HoldStatus
from models.schemas.base import Paging
from models.schemas.production import Metrics, MetricsQuery, RunFilter
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.datasets import Dataset
from services.alerts import incidents
from services.annotations import agreement, labels
from services.experiments import trace_views
from services.monitors import series
from services.production import collection, metrics, search
from services.production.runs import find_run, view
from services.runs import holds
from services.runs.ids import in_experiment
from web import lookups
from web.score_plots import label_of
from web.visits import EVERYTHING, Visit, page_router

router = page_router()

Days = Literal["1", "7", "30", "90"]
PERIODS = {1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days"}


def _plots(measured: Metrics) -> dict[str, Any]:
    points = measured.series
    return {
        "labels": [label_of(point.start, measured.interval) for point in points],
        "runs": {
            "Without an error": [point.runs - point.errors for point in points],
            "Errors": [point.errors for point in points],
        },
        "duration": {
            "Median": [point.latency and point.latency.p50 * 1000 for point in points],
            "p95": [point.latency and point.latency.p95 * 1000 for point in points],
        },
        "tokens": {"In": [point.input_tokens for point in points], "Out": [point.output_tokens for point in points]},
        "cost": {"Known cost, in USD": [point.cost for point in points]},
    }


@router.get("/dashboard")
async def dashboard(visit: Visit, days: Days = "1", agent: str | None = None) -> Response:
    wanted = MetricsQuery(since=now() - timedelta(days=int(days)), agent=agent)
    measured = await metrics.read_metrics(visit.caller, wanted)
    return visit.render(
        "production/dashboard.html",
        metrics=measured,
        plots=_plots(measured),
        monitored=await series.read_all(visit.caller, wanted),
        periods=PERIODS,
        days=int(days),
        is_cut=measured.since != wanted.since,
        agents=await lookups.names(visit, Agent),
        open_incidents=(await incidents.list_incidents(visit.caller, Paging(10), agent, "open")).items,
    )


@router.get("/runs")
async def runs_page(visit: Visit, wanted: Annotated[RunFilter, Query()]) -> Response:
    runs = await search.list_runs(visit.caller, wanted, visit.paging)
    return visit.render("production/runs.html", runs=runs, wanted=wanted, agents=await lookups.names(visit, Agent))


@router.get("/runs/{run_id}")
async def run_page(visit: Visit, run_id: str, step: str | None = None) -> Response:
    if in_experiment(run_id):
        return RedirectResponse(visit.url("runs", run_id, "trace"), 303)
    caller = visit.caller
    run = await find_run(caller, run_id)
    trace = await trace_views.read_trace(caller, run.id)
    return visit.render(
        "production/run.html",
        run=await view(caller.db, run),
        pending=(await holds.list_holds(caller, EVERYTHING, "pending", run_id=run.id)).items,
        given=(await labels.list_scores(caller, run.id)).items,
        judged=await agreement.scores_of_runs(caller, [run.id]),
        trace=trace.view,
        opened=trace.step(step),
        why_not=await collection.why_not(caller.db, run),
        made_items=await collection.items_of_run(caller, run.id),
        datasets=await lookups.names(visit, Dataset),
    )


@router.get("/review")
async def review_queue(visit: Visit, status: HoldStatus = "pending", agent: str | None = None) -> Response:
    found = await holds.list_holds(visit.caller, visit.paging, status, agent, newest_first=status != "pending")
    return visit.render("production/review.html", holds=found, status=status, agents=await lookups.names(visit, Agent))
