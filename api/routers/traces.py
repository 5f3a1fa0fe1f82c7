"""The trace of a run of either kind."""

from typing import Annotated

from fastapi import Query

from api.auth import Reader
from api.routes import Paged, make_router
from models.schemas.base import Page
from models.schemas.traces import SpanView, TraceComparison, TraceView
from services.experiments import trace_views

With = Annotated[str | None, Query(alias="with", description="A run, or an experiment. By default the baseline.")]

router = make_router("Traces", "/runs/{run}")


@router.get("/trace")
async def get_trace(caller: Reader, run: str) -> TraceView:
    """Every step in short, with its time, tokens and cost."""
    return (await trace_views.read_trace(caller, run)).view


@router.get("/trace/compare")
async def compare_traces(caller: Reader, run: str, other: With = None) -> TraceComparison:
    """The steps beside those of the same item in the baseline, and where the two first differ."""
    return (await trace_views.compare_runs(caller, run, other)).view


@router.get("/spans")
async def list_spans(caller: Reader, run: str, paging: Paged) -> Page[SpanView]:
    """The steps in full, by their start."""
    return await trace_views.list_spans(caller, run, paging)


@router.get("/spans/{span}")
async def get_span(caller: Reader, run: str, span: str) -> SpanView:
    return await trace_views.read_span(caller, run, span)
