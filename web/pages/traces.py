"""The trace of a run of either kind, by itself or beside the baseline's."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Response

from models.schemas.base import Page
from models.schemas.traces import TraceStep
from services.core.errors import DomainError
from services.experiments import results, trace_views
from services.production import runs
from services.runs.ids import in_experiment
from web.visits import PageVisit, Visit, page_router

router = page_router("/runs/{run_id}/trace")

STEPS_PER_PAGE = 2000


def page_of(visit: PageVisit, rows: list[Any]) -> Page[Any]:
    first = visit.paging.cursor or 0
    end = first + STEPS_PER_PAGE
    return Page(items=rows[first:end], next=str(end) if end < len(rows) else None)


async def _run(visit: PageVisit, run_id: str) -> dict[str, Any]:
    if place := in_experiment(run_id):
        return {"run": await results.read_run(visit.caller, *place), "in_experiment": True}
    return {"run": await runs.view(visit.caller.db, await runs.find_run(visit.caller, run_id)), "in_experiment": False}


def _telling_step(steps: list[TraceStep]) -> str | None:
    """Where a failure began, which is the failed step that ended first; else the agent's last call of a model."""
    own = [step for step in steps if step.evaluator is None]
    failed = sorted((step for step in own if step.error), key=lambda step: (step.offset + step.duration, -step.depth))
    # Of two instrumentors' spans for one call, the one with the messages has a gist.
    calls = [step for step in reversed(own) if step.kind == "model" and step.gist]
    return next((step.id for step in (*failed, *calls, *steps)), None)


@router.get("")
async def trace_page(visit: Visit, run_id: str, step: str | None = None) -> Response:
    trace, baseline = await trace_views.read_trace(visit.caller, run_id), None
    chosen = step or _telling_step(trace.view.steps)
    with suppress(DomainError):
        baseline = await trace_views.baseline_run(visit.caller, run_id) if trace.spans else None
    return visit.render(
        "traces/trace.html",
        **await _run(visit, run_id),
        trace=trace.view,
        steps=page_of(visit, trace.view.steps),
        opened=trace.step(chosen),
        baseline=baseline,
    )


@router.get("/compare")
async def comparison_page(
    visit: Visit,
    run_id: str,
    other: Annotated[str | None, Query(alias="with")] = None,
    row: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    compared = await trace_views.compare_runs(visit.caller, run_id, other)
    if row is None or row >= len(compared.pairs):
        row = first.row if (first := compared.view.first_difference) else 0
    pair = compared.pairs[row] if compared.pairs else None
    span = pair and (pair.after or pair.before)
    return visit.render(
        "traces/compare.html",
        **await _run(visit, run_id),
        comparison=compared.view,
        rows=page_of(visit, compared.view.rows),
        first_row=visit.paging.cursor or 0,
        row=row,
        differences=compared.differences_at(row) if pair else [],
        span=span and trace_views.span_view(span),
    )
