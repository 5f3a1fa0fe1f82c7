"""The trace of a run of either kind."""

from api.auth import Reader
from api.routes import Paged, make_router
from models.schemas.base import Page
from models.schemas.traces import SpanView
from services.experiments import trace_views

router = make_router("Traces", "/runs/{run}")


@router.get("/spans")
async def list_spans(caller: Reader, run: str, paging: Paged) -> Page[SpanView]:
    """The steps in full, by their start."""
    return await trace_views.list_spans(caller, run, paging)
