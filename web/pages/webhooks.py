"""Settings: webhooks and their deliveries."""

from typing import get_args

from fastapi import Response

from models.shapes.webhooks import Event, NewWebhook, WebhookView
from models.tables.webhooks import Webhook
from services.caller import page_of
from services.webhooks import managing
from web.visits import EVERYTHING, Visit, page_router

router = page_router("/settings/webhooks")


@router.get("")
async def webhooks_page(visit: Visit, webhook: str | None = None) -> Response:
    visit.require("admin")
    deliveries = None if webhook is None else await managing.list_deliveries(visit.caller, webhook, None, visit.paging)
    return visit.render(
        "settings/webhooks.html",
        webhooks=(await page_of(visit.caller, Webhook, EVERYTHING, WebhookView.model_validate)).items,
        events=get_args(Event),
        usual_events=NewWebhook.model_fields["events"].default,
        opened=webhook,
        deliveries=deliveries,
    )
