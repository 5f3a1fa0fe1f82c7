"""The Models page."""

from datetime import UTC, datetime, timedelta

from fastapi import Response

from models.shapes.production import MetricsQuery
from models.tables.registry import Model
from services import registry
from services.caller import page_of
from services.production import metrics
from web.visits import Visit, page_router

router = page_router("/models")


@router.get("")
async def models_page(visit: Visit, model: str | None = None) -> Response:
    caller = visit.caller
    month = await metrics.read_metrics(caller, MetricsQuery(since=datetime.now(UTC) - timedelta(days=30)))
    return visit.render(
        "models.html",
        models=await page_of(caller, Model, visit.paging, registry.view),
        usage=month.by_model,
        opened=registry.view(await caller.find(Model, model)) if model and visit.can("admin") else None,
    )
